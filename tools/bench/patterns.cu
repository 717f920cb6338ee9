// The usual patterns of GPU code, written plainly. patterns.cl holds the same algorithms in OpenCL C;
// src/kernels/patterns.rs and src/kernels/atomics.rs give the launches, the inputs and the checks.

#define BLOCK 256
#define FULL_MASK 0xffffffff

typedef unsigned char uchar;
typedef unsigned long long u64;

// A divergent loop in 64 bits: the length of each Collatz sequence.
extern "C" __global__ void collatz(int n, int *lengths) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    u64 x = i + 1;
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
__device__ float scene(float x, float y, float z) {
    float u = x - floorf(x) - 0.5f, w = z - floorf(z) - 0.5f, v = y + 0.7f;
    return fminf(sqrtf(u * u + v * v + w * w) - 0.3f, y + 1.0f);
}

// A divergent loop with two exits: sphere tracing, which gives each pixel's depth.
extern "C" __global__ void ray_march(int side, float *depth) {
    int px = blockIdx.x * blockDim.x + threadIdx.x;
    int py = blockIdx.y * blockDim.y + threadIdx.y;
    float dx = (float)px / side - 0.5f, dy = (float)py / side - 0.8f;
    float dz = 1.0f / sqrtf(dx * dx + dy * dy + 1.0f);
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
extern "C" __global__ void bitonic_sort(const unsigned *in, unsigned *out) {
    __shared__ unsigned keys[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
    keys[t] = in[i];
    __syncthreads();
    for (int size = 2; size <= blockDim.x; size *= 2)
        for (int stride = size / 2; stride > 0; stride /= 2) {
            int partner = t ^ stride;
            if (partner > t) {
                unsigned a = keys[t], b = keys[partner];
                if ((a > b) == ((t & size) == 0)) {
                    keys[t] = b;
                    keys[partner] = a;
                }
            }
            __syncthreads();
        }
    out[i] = keys[t];
}

// Barriers with few active threads: Blelloch's exclusive scan of 2 * BLOCK elements.
extern "C" __global__ void blelloch_scan(const int *in, int *out) {
    __shared__ int sums[2 * BLOCK];
    int t = threadIdx.x, base = blockIdx.x * 2 * BLOCK, offset = 1;
    sums[2 * t] = in[base + 2 * t];
    sums[2 * t + 1] = in[base + 2 * t + 1];
    for (int active = BLOCK; active > 0; active /= 2) {
        __syncthreads();
        if (t < active)
            sums[offset * (2 * t + 2) - 1] += sums[offset * (2 * t + 1) - 1];
        offset *= 2;
    }
    if (t == 0)
        sums[2 * BLOCK - 1] = 0;
    for (int active = 1; active <= BLOCK; active *= 2) {
        offset /= 2;
        __syncthreads();
        if (t < active) {
            int left = offset * (2 * t + 1) - 1, right = offset * (2 * t + 2) - 1;
            int sum = sums[left];
            sums[left] = sums[right];
            sums[right] += sum;
        }
    }
    __syncthreads();
    out[base + 2 * t] = sums[2 * t];
    out[base + 2 * t + 1] = sums[2 * t + 1];
}

// Strided shared memory: Stockham's radix-2 FFT of 2 * BLOCK points.
extern "C" __global__ void fft(const float2 *twiddles, const float2 *in, float2 *out) {
    __shared__ float2 points[2][2 * BLOCK];
    int t = threadIdx.x, base = blockIdx.x * 2 * BLOCK, from = 0;
    points[from][t] = in[base + t];
    points[from][t + BLOCK] = in[base + t + BLOCK];
    __syncthreads();
    for (int span = 1, step = BLOCK; span <= BLOCK; span *= 2, step /= 2) {
        int k = t & (span - 1);
        float2 w = twiddles[k * step], a = points[from][t], b = points[from][t + BLOCK];
        float re = b.x * w.x - b.y * w.y, im = b.x * w.y + b.y * w.x;
        points[1 - from][2 * t - k] = make_float2(a.x + re, a.y + im);
        points[1 - from][2 * t - k + span] = make_float2(a.x - re, a.y - im);
        from = 1 - from;
        __syncthreads();
    }
    out[base + t] = points[from][t];
    out[base + t + BLOCK] = points[from][t + BLOCK];
}

#define LETTERS 64

// A wavefront of dynamic programming: Levenshtein's distance, with a pair of strings for each block.
extern "C" __global__ void edit_distance(const uchar *a, const uchar *b, int *distances) {
    __shared__ int table[LETTERS + 1][LETTERS + 1];
    int row = threadIdx.x + 1;
    a += blockIdx.x * LETTERS;
    b += blockIdx.x * LETTERS;
    table[row][0] = table[0][row] = row;
    if (row == 1)
        table[0][0] = 0;
    __syncthreads();
    for (int diagonal = 2; diagonal <= 2 * LETTERS; diagonal++) {
        int col = diagonal - row;
        if (col >= 1 && col <= LETTERS)
            table[row][col] = min(min(table[row - 1][col], table[row][col - 1]) + 1,
                                  table[row - 1][col - 1] + (a[row - 1] != b[col - 1]));
        __syncthreads();
    }
    if (row == 1)
        distances[blockIdx.x] = table[LETTERS][LETTERS];
}

// A tile that is read by columns, in blocks of 32 x 8.
extern "C" __global__ void transpose(int side, const float *in, float *out) {
    __shared__ float tile[32][33];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int j = 0; j < 32; j += 8)
        tile[ty + j][tx] = in[(top + ty + j) * side + left + tx];
    __syncthreads();
    for (int j = 0; j < 32; j += 8)
        out[(left + ty + j) * side + top + tx] = tile[tx][ty + j];
}

// A tile with a halo: a 5 x 5 filter with clamped edges, in blocks of 16 x 16.
extern "C" __global__ void convolution(int side, const float *weights, const float *in, float *out) {
    __shared__ float tile[20][20];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int y = ty; y < 20; y += 16)
        for (int x = tx; x < 20; x += 16)
            tile[y][x] = in[min(max(top + y - 2, 0), side - 1) * side + min(max(left + x - 2, 0), side - 1)];
    __syncthreads();
    float sum = 0.0f;
    for (int y = 0; y < 5; y++)
        for (int x = 0; x < 5; x++)
            sum += weights[y * 5 + x] * tile[ty + y][tx + x];
    out[(top + ty) * side + left + tx] = sum;
}

// An insertion sort of a local array: a 3 x 3 median of bytes.
extern "C" __global__ void median(int side, const uchar *in, uchar *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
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
extern "C" __global__ void binary_search(int n, const unsigned *keys, const unsigned *queries, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned query = queries[i];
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
extern "C" __global__ void hash64(int words, const u64 *records, u64 *hashes) {
    const u64 m = 0xc6a4a7935bd1e995;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    u64 h = 8 * words * m;
    for (int j = 0; j < words; j++) {
        u64 k = records[(size_t)i * words + j] * m;
        h = (h ^ (k ^ k >> 47) * m) * m;
    }
    h = (h ^ h >> 47) * m;
    hashes[i] = h ^ h >> 47;
}

// Interleaved bytes: the luma of RGB pixels, in fixed point.
extern "C" __global__ void rgb_to_grey(int n, const uchar *rgb, uchar *grey) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        grey[i] = (77 * rgb[3 * i] + 150 * rgb[3 * i + 1] + 29 * rgb[3 * i + 2] + 128) >> 8;
}

// Bytes, and a loop that most threads leave early: whether the pattern starts at each position.
extern "C" __global__ void string_match(int n, int length, const uchar *pattern, const uchar *text, uchar *found) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > n - length)
        return;
    int j = 0;
    while (j < length && text[i + j] == pattern[j])
        j++;
    found[i] = j == length;
}

// Shuffles and exponentials: the softmax of each row, with a warp for each.
extern "C" __global__ void softmax(int cols, const float *in, float *out) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    in += row * cols;
    out += row * cols;
    float top = -INFINITY, sum = 0.0f;
    for (int j = lane; j < cols; j += 32)
        top = fmaxf(top, in[j]);
    for (int offset = 16; offset > 0; offset /= 2)
        top = fmaxf(top, __shfl_xor_sync(FULL_MASK, top, offset));
    for (int j = lane; j < cols; j += 32)
        sum += expf(in[j] - top);
    for (int offset = 16; offset > 0; offset /= 2)
        sum += __shfl_xor_sync(FULL_MASK, sum, offset);
    for (int j = lane; j < cols; j += 32)
        out[j] = expf(in[j] - top) / sum;
}

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset /= 2)
        value += __shfl_down_sync(FULL_MASK, value, offset);
    return __shfl_sync(FULL_MASK, value, 0);
}

// Blocks of one warp: each normalises a row.
extern "C" __global__ void layer_norm(int cols, const float *in, float *out) {
    in += blockIdx.x * cols;
    out += blockIdx.x * cols;
    float sum = 0.0f, squares = 0.0f;
    for (int j = threadIdx.x; j < cols; j += 32)
        sum += in[j];
    float mean = warp_sum(sum) / cols;
    for (int j = threadIdx.x; j < cols; j += 32)
        squares += (in[j] - mean) * (in[j] - mean);
    float scale = rsqrtf(warp_sum(squares) / cols + 1e-5f);
    for (int j = threadIdx.x; j < cols; j += 32)
        out[j] = (in[j] - mean) * scale;
}

// Blocks of half a warp: each multiplies a pair of 4 x 4 matrices.
extern "C" __global__ void small_matmul(const float *a, const float *b, float *c) {
    int base = blockIdx.x * 16, row = threadIdx.y, col = threadIdx.x;
    float sum = 0.0f;
    for (int k = 0; k < 4; k++)
        sum += a[base + row * 4 + k] * b[base + k * 4 + col];
    c[base + row * 4 + col] = sum;
}

// A local array with indices that depend on data: RC4's key schedule, and its first word of output.
extern "C" __global__ void rc4(const unsigned *keys, unsigned *out) {
    int id = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned key = keys[id], word = 0;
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

__device__ __noinline__ float integrand(float x, float p) {
    return x / (1.0f + p * x * x);
}

__device__ __noinline__ float simpson(float from, float to, float p) {
    return (to - from) / 6.0f * (integrand(from, p) + 4.0f * integrand(0.5f * (from + to), p) + integrand(to, p));
}

// Calls that are not inlined: an integral over [0, 1] for each parameter.
extern "C" __global__ void integrate(int pieces, const float *parameters, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float p = parameters[i], width = 1.0f / pieces, sum = 0.0f;
    for (int j = 0; j < pieces; j++)
        sum += simpson(j * width, (j + 1) * width, p);
    out[i] = sum;
}

// A texture with bilinear filtering and clamped edges: an image turned about its centre.
extern "C" __global__ void rotate_image(int side, float cosine, float sine, cudaTextureObject_t image, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    float centre = 0.5f * side, u = x - centre, v = y - centre;
    out[y * side + x] = tex2D<float>(image, u * cosine - v * sine + centre, u * sine + v * cosine + centre);
}

// Integer division and remainders: a fraction in lowest terms, by Euclid's algorithm.
extern "C" __global__ void gcd(const uint2 *fractions, uint2 *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uint2 fraction = fractions[i];
    unsigned a = fraction.x, b = fraction.y;
    while (b != 0) {
        unsigned rest = a % b;
        a = b;
        b = rest;
    }
    out[i] = make_uint2(fraction.x / a, fraction.y / a);
}

// The normal distribution function, by Abramowitz and Stegun's formula 26.2.17.
__device__ float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    float series = k * (0.31938153f + k * (-0.35656378f + k * (1.7814779f + k * (-1.8212560f + k * 1.3302744f))));
    float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

// Transcendental functions: the prices of European calls.
extern "C" __global__ void black_scholes(float rate, float volatility, const float *spot, const float *strike,
                                         const float *years, float *call) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float s = spot[i], k = strike[i], t = years[i], spread = volatility * sqrtf(t);
    float d = (logf(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    call[i] = s * normal_cdf(d) - k * expf(-rate * t) * normal_cdf(d - spread);
}

// A grid-stride loop over vectors: a residual connection and a ReLU.
extern "C" __global__ void add_relu(int n, const float4 *a, const float4 *b, float4 *out) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float4 x = a[i], y = b[i];
        out[i] = make_float4(fmaxf(x.x + y.x, 0.0f), fmaxf(x.y + y.y, 0.0f), fmaxf(x.z + y.z, 0.0f),
                             fmaxf(x.w + y.w, 0.0f));
    }
}

// Sparse, uneven work: one level of a breadth-first search. An unvisited vertex has level -1.
extern "C" __global__ void bfs_step(int n, int level, const int *first_edge, const int *edges, int *levels) {
    int vertex = blockIdx.x * blockDim.x + threadIdx.x;
    if (vertex >= n || levels[vertex] != level)
        return;
    for (int e = first_edge[vertex]; e < first_edge[vertex + 1]; e++)
        if (levels[edges[e]] == -1)
            levels[edges[e]] = level + 1;
}

// atomicCAS: a set with linear probing, where zero marks a free slot.
extern "C" __global__ void hash_insert(unsigned mask, const unsigned *keys, unsigned *table) {
    unsigned key = keys[blockIdx.x * blockDim.x + threadIdx.x];
    for (unsigned slot = key * 2654435761u >> 8 & mask;; slot = (slot + 1) & mask) {
        unsigned old = atomicCAS(&table[slot], 0, key);
        if (old == 0 || old == key)
            return;
    }
}

// Votes, and one atomic for each warp: out[0] counts the values below the limit, which follow it.
extern "C" __global__ void compact(unsigned limit, const unsigned *in, unsigned *out) {
    unsigned value = in[blockIdx.x * blockDim.x + threadIdx.x], lane = threadIdx.x % 32, base = 0;
    unsigned kept = __ballot_sync(FULL_MASK, value < limit);
    if (lane == 0)
        base = atomicAdd(out, __popc(kept));
    base = __shfl_sync(FULL_MASK, base, 0);
    if (value < limit)
        out[1 + base + __popc(kept & ((1u << lane) - 1))] = value;
}

// atomicAdd of f32, in shared and then in global memory: a sum for each of BLOCK labels.
extern "C" __global__ void label_sums(int n, const uchar *labels, const float *values, float *sums) {
    __shared__ float partial[BLOCK];
    int t = threadIdx.x;
    partial[t] = 0.0f;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&partial[labels[i]], values[i]);
    __syncthreads();
    atomicAdd(&sums[t], partial[t]);
}

// atomicMin and atomicMax, in shared and then in global memory: the range of each of BLOCK labels.
extern "C" __global__ void label_ranges(int n, const uchar *labels, const int *values, int *ranges) {
    __shared__ int low[BLOCK], high[BLOCK];
    int t = threadIdx.x;
    low[t] = INT_MAX;
    high[t] = INT_MIN;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) {
        atomicMin(&low[labels[i]], values[i]);
        atomicMax(&high[labels[i]], values[i]);
    }
    __syncthreads();
    atomicMin(&ranges[2 * t], low[t]);
    atomicMax(&ranges[2 * t + 1], high[t]);
}

// atomicOr, atomicAnd and atomicXor: each key sets, clears and flips its bit in three bitmaps.
extern "C" __global__ void bitmaps(int words, const unsigned *keys, unsigned *maps) {
    unsigned key = keys[blockIdx.x * blockDim.x + threadIdx.x], word = key / 32, bit = 1u << key % 32;
    atomicOr(&maps[word], bit);
    atomicAnd(&maps[words + word], ~bit);
    atomicXor(&maps[2 * words + word], bit);
}

// atomicExch: a linked list of the particles in each cell. The cells' heads precede the particles' links.
extern "C" __global__ void cell_lists(int cells, const unsigned *cell_of, int *links) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    links[cells + i] = atomicExch(&links[cell_of[i]], i);
}

// 64-bit atomics: each group's total, and its largest value packed with the row that holds it.
extern "C" __global__ void group_by(const unsigned *groups, const unsigned *values, u64 *out) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, group = groups[i];
    u64 value = values[i];
    atomicAdd(&out[2 * group], value);
    atomicMax(&out[2 * group + 1], value << 32 | i);
}
