// The algorithms of patterns.cu, in OpenCL C. OpenCL promises no 32-wide sub-groups, so values cross
// through local memory where CUDA shuffles or votes.

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

#define BLOCK 256

// A divergent loop in 64 bits: the length of each Collatz sequence.
__kernel void collatz(int n, __global int *lengths) {
    int i = get_global_id(0);
    if (i >= n)
        return;
    ulong x = i + 1;
    int steps = 0;
    while (x != 1) {
        if (x % 2 == 0)
            x /= 2;
        else
            x = 3 * x + 1;
        steps++;
    }
    lengths[i] = steps;
}

// The distance to a floor and to a lattice of spheres.
float scene(float x, float y, float z) {
    float u = x - floor(x) - 0.5f, w = z - floor(z) - 0.5f, v = y + 0.7f;
    return fmin(sqrt(u * u + v * v + w * w) - 0.3f, y + 1.0f);
}

// A divergent loop with two exits: sphere tracing, which gives each pixel's depth.
__kernel void ray_march(int side, __global float *depth) {
    int px = get_global_id(0);
    int py = get_global_id(1);
    float dx = (float)px / side - 0.5f, dy = (float)py / side - 0.8f;
    float dz = 1.0f / sqrt(dx * dx + dy * dy + 1.0f);
    dx *= dz;
    dy *= dz;
    float t = 0.0f;
    for (int step = 0; step < 64; step++) {
        float distance = scene(t * dx, t * dy, t * dz);
        if (distance < 0.001f)
            break;
        t += distance;
        if (t > 20.0f)
            break;
    }
    depth[py * side + px] = t;
}

// Barriers in nested loops: each block sorts its keys.
__kernel void bitonic_sort(__global const uint *in, __global uint *out) {
    __local uint keys[BLOCK];
    int t = get_local_id(0), i = get_group_id(0) * BLOCK + t;
    keys[t] = in[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int size = 2; size <= get_local_size(0); size *= 2)
        for (int stride = size / 2; stride > 0; stride /= 2) {
            int partner = t ^ stride;
            if (partner > t) {
                uint a = keys[t], b = keys[partner];
                if ((a > b) == ((t & size) == 0)) {
                    keys[t] = b;
                    keys[partner] = a;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    out[i] = keys[t];
}

// Barriers with few active threads: Blelloch's exclusive scan of 2 * BLOCK elements.
__kernel void blelloch_scan(__global const int *in, __global int *out) {
    __local int sums[2 * BLOCK];
    int t = get_local_id(0), base = get_group_id(0) * 2 * BLOCK, offset = 1;
    sums[2 * t] = in[base + 2 * t];
    sums[2 * t + 1] = in[base + 2 * t + 1];
    for (int active = BLOCK; active > 0; active /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t < active)
            sums[offset * (2 * t + 2) - 1] += sums[offset * (2 * t + 1) - 1];
        offset *= 2;
    }
    if (t == 0)
        sums[2 * BLOCK - 1] = 0;
    for (int active = 1; active <= BLOCK; active *= 2) {
        offset /= 2;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t < active) {
            int left = offset * (2 * t + 1) - 1, right = offset * (2 * t + 2) - 1;
            int sum = sums[left];
            sums[left] = sums[right];
            sums[right] += sum;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[base + 2 * t] = sums[2 * t];
    out[base + 2 * t + 1] = sums[2 * t + 1];
}

// Strided shared memory: Stockham's radix-2 FFT of 2 * BLOCK points.
__kernel void fft(__global const float2 *twiddles, __global const float2 *in, __global float2 *out) {
    __local float2 points[2][2 * BLOCK];
    int t = get_local_id(0), base = get_group_id(0) * 2 * BLOCK, from = 0;
    points[from][t] = in[base + t];
    points[from][t + BLOCK] = in[base + t + BLOCK];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int span = 1, step = BLOCK; span <= BLOCK; span *= 2, step /= 2) {
        int k = t & (span - 1);
        float2 w = twiddles[k * step], a = points[from][t], b = points[from][t + BLOCK];
        float re = b.x * w.x - b.y * w.y, im = b.x * w.y + b.y * w.x;
        points[1 - from][2 * t - k] = (float2)(a.x + re, a.y + im);
        points[1 - from][2 * t - k + span] = (float2)(a.x - re, a.y - im);
        from = 1 - from;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[base + t] = points[from][t];
    out[base + t + BLOCK] = points[from][t + BLOCK];
}

#define LETTERS 64

// A wavefront of dynamic programming: Levenshtein's distance, with a pair of strings for each block.
__kernel void edit_distance(__global const uchar *a, __global const uchar *b, __global int *distances) {
    __local int table[LETTERS + 1][LETTERS + 1];
    int row = get_local_id(0) + 1;
    a += get_group_id(0) * LETTERS;
    b += get_group_id(0) * LETTERS;
    table[row][0] = table[0][row] = row;
    if (row == 1)
        table[0][0] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int diagonal = 2; diagonal <= 2 * LETTERS; diagonal++) {
        int col = diagonal - row;
        if (col >= 1 && col <= LETTERS)
            table[row][col] = min(min(table[row - 1][col], table[row][col - 1]) + 1,
                                  table[row - 1][col - 1] + (a[row - 1] != b[col - 1]));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row == 1)
        distances[get_group_id(0)] = table[LETTERS][LETTERS];
}

// A tile that is read by columns, in blocks of 32 x 8.
__kernel void transpose(int side, __global const float *in, __global float *out) {
    __local float tile[32][33];
    int tx = get_local_id(0), ty = get_local_id(1), left = get_group_id(0) * 32, top = get_group_id(1) * 32;
    for (int j = 0; j < 32; j += 8)
        tile[ty + j][tx] = in[(top + ty + j) * side + left + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < 32; j += 8)
        out[(left + ty + j) * side + top + tx] = tile[tx][ty + j];
}

// A tile with a halo: a 5 x 5 filter with clamped edges, in blocks of 16 x 16.
__kernel void convolution(int side, __global const float *weights, __global const float *in,
                          __global float *out) {
    __local float tile[20][20];
    int tx = get_local_id(0), ty = get_local_id(1), left = get_group_id(0) * 16, top = get_group_id(1) * 16;
    for (int y = ty; y < 20; y += 16)
        for (int x = tx; x < 20; x += 16)
            tile[y][x] = in[min(max(top + y - 2, 0), side - 1) * side + min(max(left + x - 2, 0), side - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0.0f;
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 5; x++)
            sum += weights[y * 5 + x] * tile[ty + y][tx + x];
    out[(top + ty) * side + left + tx] = sum;
}

// An insertion sort of a local array: a 3 x 3 median of bytes.
__kernel void median(int side, __global const uchar *in, __global uchar *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    uchar window[9];
    int count = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
            window[count++] = in[min(max(y + dy, 0), side - 1) * side + min(max(x + dx, 0), side - 1)];
    for (int i = 1; i < 9; i++) {
        uchar value = window[i];
        int j = i;
        for (; j > 0 && window[j - 1] > value; j--)
            window[j] = window[j - 1];
        window[j] = value;
    }
    out[y * side + x] = window[4];
}

// Dependent gathers: the first position whose key is not below each query.
__kernel void binary_search(int n, __global const uint *keys, __global const uint *queries,
                            __global int *out) {
    int i = get_global_id(0);
    uint query = queries[i];
    int low = 0, high = n;
    while (low < high) {
        int middle = (low + high) / 2;
        if (keys[middle] < query)
            low = middle + 1;
        else
            high = middle;
    }
    out[i] = low;
}

// 64-bit multiplies and shifts: MurmurHash64A of records of `words` words.
__kernel void hash64(int words, __global const ulong *records, __global ulong *hashes) {
    const ulong m = 0xc6a4a7935bd1e995;
    int i = get_global_id(0);
    ulong h = 8 * words * m;
    for (int j = 0; j < words; j++) {
        ulong k = records[(size_t)i * words + j] * m;
        h = (h ^ (k ^ k >> 47) * m) * m;
    }
    h = (h ^ h >> 47) * m;
    hashes[i] = h ^ h >> 47;
}

// Interleaved bytes: the luma of RGB pixels, in fixed point.
__kernel void rgb_to_grey(int n, __global const uchar *rgb, __global uchar *grey) {
    int i = get_global_id(0);
    if (i < n)
        grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}

// Bytes, and a loop that most threads leave early: whether the pattern starts at each position.
__kernel void string_match(int n, int length, __global const uchar *pattern, __global const uchar *text,
                           __global uchar *found) {
    int i = get_global_id(0);
    if (i > n - length)
        return;
    int j = 0;
    while (j < length && text[i + j] == pattern[j])
        j++;
    found[i] = j == length;
}

// Exponentials: the softmax of each row, with 32 work-items for each.
__kernel void softmax(int cols, __global const float *in, __global float *out) {
    int row = get_global_id(0) / 32, lane = get_local_id(0) % 32;
    in += row * cols;
    out += row * cols;
    __local float lanes[BLOCK];
    int t = get_local_id(0);
    float top = -INFINITY, sum = 0.0f;
    for (int j = lane; j < cols; j += 32)
        top = fmax(top, in[j]);
    for (int offset = 16; offset > 0; offset /= 2) {
        lanes[t] = top;
        barrier(CLK_LOCAL_MEM_FENCE);
        top = fmax(top, lanes[t ^ offset]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int j = lane; j < cols; j += 32)
        sum += exp(in[j] - top);
    for (int offset = 16; offset > 0; offset /= 2) {
        lanes[t] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        sum += lanes[t ^ offset];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int j = lane; j < cols; j += 32)
        out[j] = exp(in[j] - top) / sum;
}

float group_sum(float value, __local float *lanes) {
    int t = get_local_id(0);
    lanes[t] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int offset = 16; offset > 0; offset /= 2) {
        if (t < offset)
            lanes[t] += lanes[t + offset];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return lanes[0];
}

// Blocks of one warp: each normalises a row.
__kernel void layer_norm(int cols, __global const float *in, __global float *out) {
    __local float lanes[2][32];
    in += get_group_id(0) * cols;
    out += get_group_id(0) * cols;
    float sum = 0.0f, squares = 0.0f;
    for (int j = get_local_id(0); j < cols; j += 32)
        sum += in[j];
    float mean = group_sum(sum, lanes[0]) / cols;
    for (int j = get_local_id(0); j < cols; j += 32)
        squares += (in[j] - mean) * (in[j] - mean);
    float scale = rsqrt(group_sum(squares, lanes[1]) / cols + 1e-5f);
    for (int j = get_local_id(0); j < cols; j += 32)
        out[j] = (in[j] - mean) * scale;
}

// Blocks of half a warp: each multiplies a pair of 4 x 4 matrices.
__kernel void small_matmul(__global const float *a, __global const float *b, __global float *c) {
    int base = get_group_id(0) * 16, row = get_local_id(1), col = get_local_id(0);
    float sum = 0.0f;
    for (int k = 0; k < 4; k++)
        sum += a[base + row * 4 + k] * b[base + k * 4 + col];
    c[base + row * 4 + col] = sum;
}

// A local array with indices that depend on data: RC4's key schedule, and its first word of output.
__kernel void rc4(__global const uint *keys, __global uint *out) {
    int id = get_global_id(0);
    uint key = keys[id], word = 0;
    uchar state[256];
    for (int i = 0; i < 256; i++)
        state[i] = i;
    for (int i = 0, j = 0; i < 256; i++) {
        uchar held = state[i];
        j = (j + held + (key >> i % 4 * 8)) & 255;
        state[i] = state[j];
        state[j] = held;
    }
    for (int i = 1, j = 0; i <= 4; i++) {
        uchar held = state[i];
        j = (j + held) & 255;
        state[i] = state[j];
        state[j] = held;
        word = word << 8 | state[(state[i] + held) & 255];
    }
    out[id] = word;
}

__attribute__((noinline)) float integrand(float x, float p) {
    return x / (1.0f + p * x * x);
}

__attribute__((noinline)) float simpson(float from, float to, float p) {
    return (to - from) / 6.0f * (integrand(from, p) + 4.0f * integrand(0.5f * (from + to), p) + integrand(to, p));
}

// Calls that are not inlined: an integral over [0, 1] for each parameter.
__kernel void integrate(int pieces, __global const float *parameters, __global float *out) {
    int i = get_global_id(0);
    float p = parameters[i], width = 1.0f / pieces, sum = 0.0f;
    for (int j = 0; j < pieces; j++)
        sum += simpson(j * width, (j + 1) * width, p);
    out[i] = sum;
}

// A texture with bilinear filtering and clamped edges: an image turned about its centre.
__kernel void rotate_image(int side, float cosine, float sine, __read_only image2d_t image,
                           __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    float centre = 0.5f * side, u = x - centre, v = y - centre;
    const sampler_t sampler = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
    float2 at = (float2)(u * cosine - v * sine + centre, u * sine + v * cosine + centre);
    out[y * side + x] = read_imagef(image, sampler, at).x;
}

// Integer division and remainders: a fraction in lowest terms, by Euclid's algorithm.
__kernel void gcd(__global const uint2 *fractions, __global uint2 *out) {
    int i = get_global_id(0);
    uint2 fraction = fractions[i];
    uint a = fraction.x, b = fraction.y;
    while (b != 0) {
        uint rest = a % b;
        a = b;
        b = rest;
    }
    out[i] = (uint2)(fraction.x / a, fraction.y / a);
}

// The normal distribution function, by Abramowitz and Stegun's formula 26.2.17.
float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float series = k * (0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.8212560f + k * 1.3302744f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

// Transcendental functions: the prices of European calls.
__kernel void black_scholes(float rate, float volatility, __global const float *spot,
                            __global const float *strike, __global const float *years,
                            __global float *call) {
    int i = get_global_id(0);
    float s = spot[i], k = strike[i], t = years[i], spread = volatility * sqrt(t);
    float d = (log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    call[i] = s * normal_cdf(d) - k * exp(-rate * t) * normal_cdf(d - spread);
}

// A grid-stride loop over vectors: a residual connection and a ReLU.
__kernel void add_relu(int n, __global const float4 *a, __global const float4 *b, __global float4 *out) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        out[i] = fmax(a[i] + b[i], 0.0f);
}

// Sparse, uneven work: one level of a breadth-first search. An unvisited vertex has level -1.
__kernel void bfs_step(int n, int level, __global const int *first_edge, __global const int *edges,
                       __global int *levels) {
    int vertex = get_global_id(0);
    if (vertex >= n || levels[vertex] != level)
        return;
    for (int e = first_edge[vertex]; e < first_edge[vertex + 1]; e++)
        if (levels[edges[e]] == -1)
            levels[edges[e]] = level + 1;
}

// atomic_cmpxchg: a set with linear probing, where zero marks a free slot.
__kernel void hash_insert(uint mask, __global const uint *keys, __global uint *table) {
    uint key = keys[get_global_id(0)];
    for (uint slot = key * 2654435761u >> 8 & mask;; slot = (slot + 1) & mask) {
        uint old = atomic_cmpxchg(&table[slot], 0, key);
        if (old == 0 || old == key)
            return;
    }
}

// One global atomic for each work-group: out[0] counts the values below the limit, which follow it.
__kernel void compact(uint limit, __global const uint *in, __global uint *out) {
    __local uint kept, base;
    uint value = in[get_global_id(0)], rank = 0;
    if (get_local_id(0) == 0)
        kept = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (value < limit)
        rank = atomic_inc(&kept);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        base = atomic_add(out, kept);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (value < limit)
        out[1 + base + rank] = value;
}

// Core OpenCL has no atomic add of floats.
#define ADD_FLOAT(name, space) \
    void name(volatile space float *sum, float value) { \
        uint seen, old = as_uint(*sum); \
        do { \
            seen = old; \
            old = atomic_cmpxchg((volatile space uint *)sum, seen, as_uint(as_float(seen) + value)); \
        } while (old != seen); \
    }
ADD_FLOAT(add_local, __local)
ADD_FLOAT(add_global, __global)

// Atomic adds of f32, in shared and then in global memory: a sum for each of BLOCK labels.
__kernel void label_sums(int n, __global const uchar *labels, __global const float *values,
                         __global float *sums) {
    __local float partial[BLOCK];
    int t = get_local_id(0);
    partial[t] = 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        add_local(&partial[labels[i]], values[i]);
    barrier(CLK_LOCAL_MEM_FENCE);
    add_global(&sums[t], partial[t]);
}

// atomic_min and atomic_max, in shared and then in global memory: the range of each of BLOCK labels.
__kernel void label_ranges(int n, __global const uchar *labels, __global const int *values,
                           __global int *ranges) {
    __local int low[BLOCK], high[BLOCK];
    int t = get_local_id(0);
    low[t] = INT_MAX;
    high[t] = INT_MIN;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        atomic_min(&low[labels[i]], values[i]);
        atomic_max(&high[labels[i]], values[i]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_min(&ranges[2 * t], low[t]);
    atomic_max(&ranges[2 * t + 1], high[t]);
}

// atomic_or, atomic_and and atomic_xor: each key sets, clears and flips its bit in three bitmaps.
__kernel void bitmaps(int words, __global const uint *keys, __global uint *maps) {
    uint key = keys[get_global_id(0)], word = key / 32, bit = 1u << key % 32;
    atomic_or(&maps[word], bit);
    atomic_and(&maps[words + word], ~bit);
    atomic_xor(&maps[2 * words + word], bit);
}

// atomic_xchg: a linked list of the particles in each cell. The cells' heads precede the particles' links.
__kernel void cell_lists(int cells, __global const uint *cell_of, __global int *links) {
    int i = get_global_id(0);
    links[cells + i] = atomic_xchg(&links[cell_of[i]], i);
}

// 64-bit atomics: each group's total, and its largest value packed with the row that holds it.
__kernel void group_by(__global const uint *groups, __global const uint *values, __global ulong *out) {
    uint i = get_global_id(0), group = groups[i];
    ulong value = values[i];
    atom_add(&out[2 * group], value);
    atom_max(&out[2 * group + 1], value << 32 | i);
}
