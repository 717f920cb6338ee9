// Benchmark kernels. kernels.cl holds the same algorithms in OpenCL C, but for mma_gemm;
// src/kernels/shared.rs gives the launch geometry and the input data.

#define TILE 16
#define BLOCK 256
#define BINS 256

// Streaming: two loads and a store per thread.
extern "C" __global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        y[i] = a * x[i] + y[i];
}

// Shared memory and barriers: C = A * B, row-major, n a multiple of TILE.
extern "C" __global__ void sgemm(int n, const float *a, const float *b, float *c) {
    __shared__ float tile_a[TILE][TILE];
    __shared__ float tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty;
    int col = blockIdx.x * TILE + tx;
    float sum = 0.0f;
    for (int t = 0; t < n; t += TILE) {
        tile_a[ty][tx] = a[row * n + t + tx];
        tile_b[ty][tx] = b[(t + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            sum += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    c[row * n + col] = sum;
}

// Tensor cores: the same product of f16 matrices, with f32 sums. Each of a block's four warps
// has a quarter of a 64 x 64 tile of C. n is a multiple of 64.
extern "C" __global__ void mma_gemm(int n, const short *a, const short *b, float *c) {
    __shared__ __align__(16) short tile_a[64][32 + 8], tile_b[32][64 + 8];
    int lane = threadIdx.x % 32, row = threadIdx.x / 64 * 32, col = threadIdx.x / 32 % 2 * 32;
    a += blockIdx.y * 64 * n;
    b += blockIdx.x * 64;
    float sums[2][4][4] = {};
    for (int t = 0; t < n; t += 32) {
        for (int i = threadIdx.x; i < 256; i += 128) {
            *(int4 *)&tile_a[i / 4][i % 4 * 8] = *(const int4 *)&a[i / 4 * n + t + i % 4 * 8];
            *(int4 *)&tile_b[i / 8][i % 8 * 8] = *(const int4 *)&b[(t + i / 8) * n + i % 8 * 8];
        }
        __syncthreads();
        for (int k = 0; k < 32; k += 16) {
            unsigned x[2][4], y[2][4];
            for (int i = 0; i < 2; i++) {
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3])
                             : "r"((unsigned)__cvta_generic_to_shared(
                                 &tile_a[row + 16 * i + lane % 16][k + lane / 16 * 8]))
                             : "memory");
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                             : "=r"(y[i][0]), "=r"(y[i][1]), "=r"(y[i][2]), "=r"(y[i][3])
                             : "r"((unsigned)__cvta_generic_to_shared(
                                 &tile_b[k + lane % 16][col + 16 * i + lane / 16 * 8]))
                             : "memory");
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 4; j++) {
                    float *d = sums[i][j];
                    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                                 : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]),
                                   "r"(y[j / 2][j % 2 * 2]), "r"(y[j / 2][j % 2 * 2 + 1]));
                }
        }
        __syncthreads();
    }
    c += (blockIdx.y * 64 + row + lane / 4) * n + blockIdx.x * 64 + col + lane % 4 * 2;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++)
            for (int e = 0; e < 4; e++)
                c[(16 * i + e / 2 * 8) * n + 8 * j + e % 2] = sums[i][j][e];
}

// Barriers with little work between them: one partial sum per block.
extern "C" __global__ void reduce(int n, const float *in, float *out) {
    __shared__ float partial[BLOCK];
    int t = threadIdx.x;
    int i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride >>= 1) {
        if (t < stride)
            partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0)
        out[blockIdx.x] = partial[0];
}

// A divergent loop: escape counts over [-2, 1) x [-1.5, 1.5).
extern "C" __global__ void mandelbrot(int width, int height, int max_iter, int *out) {
    int px = blockIdx.x * blockDim.x + threadIdx.x;
    int py = blockIdx.y * blockDim.y + threadIdx.y;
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
extern "C" __global__ void nbody(int n, const float4 *bodies, float4 *accel) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    float4 self = bodies[i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float inv = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float scale = other.w * inv * inv * inv;
        ax += dx * scale;
        ay += dy * scale;
        az += dz * scale;
    }
    accel[i] = make_float4(ax, ay, az, 0.0f);
}

// Shared and global atomics: a byte histogram. The block size must be BINS.
extern "C" __global__ void histogram(int n, const unsigned char *data, unsigned *bins) {
    __shared__ unsigned counts[BINS];
    int t = threadIdx.x;
    counts[t] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&counts[data[i]], 1u);
    __syncthreads();
    atomicAdd(&bins[t], counts[t]);
}

// Neighbouring loads: a five-point average over the interior of a 2D grid.
extern "C" __global__ void stencil(int width, int height, const float *in, float *out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1)
        return;
    int i = y * width + x;
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
}

// Gathers and uneven loops: y = A * x, A in CSR form, one thread per row.
extern "C" __global__ void spmv(int rows, const int *row_start, const int *cols,
                                const float *values, const float *x, float *y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows)
        return;
    float sum = 0.0f;
    int end = row_start[row + 1];
    for (int j = row_start[row]; j < end; j++)
        sum += values[j] * x[cols[j]];
    y[row] = sum;
}

// Double precision: the potential at each body. A body is (x, y, z, mass).
extern "C" __global__ void potential_f64(int n, const double *bodies, double *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n)
        return;
    double x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], sum = 0.0;
    for (int j = 0; j < n; j++) {
        double dx = bodies[4 * j] - x, dy = bodies[4 * j + 1] - y, dz = bodies[4 * j + 2] - z;
        sum += bodies[4 * j + 3] / sqrt(dx * dx + dy * dy + dz * dz + 0.01);
    }
    out[i] = sum;
}

// Shuffles: prefix sums within each run of 32 elements.
extern "C" __global__ void warp_scan(const float *in, float *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = in[i];
    for (int step = 1; step < 32; step *= 2) {
        float below = __shfl_up_sync(0xffffffff, sum, step);
        if (threadIdx.x % 32 >= step)
            sum += below;
    }
    out[i] = sum;
}

// Nothing: what a launch itself costs.
extern "C" __global__ void empty() {}
