// Benchmark kernels. kernels.cu holds the same algorithms in CUDA C++;
// src/kernels/shared.rs gives the launch geometry and the input data.

#define TILE 16
#define BLOCK 256
#define BINS 256

// Streaming: two loads and a store per thread.
__kernel void saxpy(int n, float a, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i < n)
        y[i] = a * x[i] + y[i];
}

// Shared memory and barriers: C = A * B, row-major, n a multiple of TILE.
__kernel void sgemm(int n, __global const float *a, __global const float *b,
                    __global float *c) {
    __local float tile_a[TILE][TILE];
    __local float tile_b[TILE][TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int row = get_group_id(1) * TILE + ty;
    int col = get_group_id(0) * TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < n; t += TILE) {
        tile_a[ty][tx] = a[row * n + t + tx];
        tile_b[ty][tx] = b[(t + ty) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++)
            sum += tile_a[ty][k] * tile_b[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = sum;
}

// Barriers with little work between them: one partial sum per block.
__kernel void reduce(int n, __global const float *in, __global float *out) {
    __local float partial[BLOCK];
    int t = get_local_id(0);
    int i = get_global_id(0);
    partial[t] = i < n ? in[i] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int stride = get_local_size(0) / 2; stride > 0; stride >>= 1) {
        if (t < stride)
            partial[t] += partial[t + stride];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0)
        out[get_group_id(0)] = partial[0];
}

// A divergent loop: escape counts over [-2, 1) x [-1.5, 1.5).
__kernel void mandelbrot(int width, int height, int max_iter, __global int *out) {
    int px = get_global_id(0);
    int py = get_global_id(1);
    if (px >= width || py >= height)
        return;
    float cx = 3.0f * px / width - 2.0f;
    float cy = 3.0f * py / height - 1.5f;
    float x = 0.0f, y = 0.0f;
    int iter = 0;
    while (iter < max_iter && x * x + y * y <= 4.0f) {
        float next_x = x * x - y * y + cx;
        y = 2.0f * x * y + cy;
        x = next_x;
        iter++;
    }
    out[py * width + px] = iter;
}

// Arithmetic: all-pairs accelerations. A body is (x, y, z, mass).
__kernel void nbody(int n, __global const float4 *bodies, __global float4 *accel) {
    int i = get_global_id(0);
    if (i >= n)
        return;
    float4 self = bodies[i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float inv = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
        float scale = other.w * inv * inv * inv;
        ax += dx * scale;
        ay += dy * scale;
        az += dz * scale;
    }
    accel[i] = (float4)(ax, ay, az, 0.0f);
}

// Shared and global atomics: a byte histogram. The block size must be BINS.
__kernel void histogram(int n, __global const unsigned char *data, __global unsigned *bins) {
    __local unsigned counts[BINS];
    int t = get_local_id(0);
    counts[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0))
        atomic_add(&counts[data[i]], 1u);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[t], counts[t]);
}

// Neighbouring loads: a five-point average over the interior of a 2D grid.
__kernel void stencil(int width, int height, __global const float *in, __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1)
        return;
    int i = y * width + x;
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

// Gathers and uneven loops: y = A * x, A in CSR form, one thread per row.
__kernel void spmv(int rows, __global const int *row_start, __global const int *cols,
                   __global const float *values, __global const float *x,
                   __global float *y) {
    int row = get_global_id(0);
    if (row >= rows)
        return;
    float sum = 0.0f;
    int end = row_start[row + 1];
    for (int j = row_start[row]; j < end; j++)
        sum += values[j] * x[cols[j]];
    y[row] = sum;
}

// Double precision: the potential at each body. A body is (x, y, z, mass).
__kernel void potential_f64(int n, __global const double *bodies, __global double *out) {
    int i = get_global_id(0);
    if (i >= n)
        return;
    double x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], sum = 0.0;
    for (int j = 0; j < n; j++) {
        double dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
        sum += bodies[4 * j + 3] / sqrt(dx * dx + dy * dy + dz * dz + 0.01);
    }
    out[i] = sum;
}

// Prefix sums within each run of 32 elements. OpenCL promises no 32-wide shuffle,
// so the values cross through local memory.
__kernel void warp_scan(__global const float *in, __global float *out) {
    __local float lanes[BLOCK];
    int t = get_local_id(0);
    float sum = in[get_global_id(0)];
    for (int step = 1; step < 32; step *= 2) {
        lanes[t] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t % 32 >= step)
            sum += lanes[t - step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = sum;
}
