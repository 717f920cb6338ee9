// Bugs late in launches that are large enough to take several workers, and to keep their reads in bitmaps.
#include "bugs.h"

constexpr int BLOCKS = 1 << 14, COUNT = BLOCKS * 256;
#define INDEX (blockIdx.x * 256 + threadIdx.x)

// It makes each block long enough for a launch to pass its start well before its end.
__device__ __forceinline__ int churn(int value) {
    asm volatile("{ .reg .u32 n; .reg .pred p; mov.u32 n, 8; again: xor.b32 %0, %0, n; xor.b32 %0, %0, n; sub.u32 n, n, 1;"
                 "setp.ne.u32 p, n, 0; @p bra again; }" : "+r"(value));
    return value;
}

__global__ void gather(const int *in, int *out, int last) {
    int i = INDEX;
    out[i] = churn(in[min(i + 1, last)]); // <- late_overrun late_stream_race late_copy_race
}

//@ bug: late_overrun out-of-bounds CUDA_SIM_HOST_THREADS=4
CASE(late_overrun) { gather<<<BLOCKS, 256>>>(zeros(COUNT), fresh(COUNT - 1 + !bug), COUNT - 1); }

__global__ void poke(int *word) {
    *word = 1; // <- late_stream_race
}

// The launch does not read the first element, so a write to that one is no race.
static int *read_in_a_stream() {
    int *in = zeros(COUNT), *out = fresh(COUNT), *pinned;
    // With pinned memory about, a checked launch has run when its call returns.
    cudaMallocHost(&pinned, 4);
    gather<<<BLOCKS, 256, 0, new_stream(cudaStreamNonBlocking)>>>(in, out, COUNT - 2);
    return in;
}

//@ bug: late_stream_race stream-race CUDA_SIM_HOST_THREADS=4
CASE(late_stream_race) { poke<<<1, 1>>>(read_in_a_stream() + COUNT - 1 - bug); }
//@ bug: late_copy_race stream-race CUDA_SIM_HOST_THREADS=4
CASE(late_copy_race) { cudaMemset(read_in_a_stream() + COUNT - 1 - bug, 0, 4); } // <- late_copy_race

// Many blocks store the same value to each mark, on whichever workers.
template <bool BUG> __global__ void reverse(int *values, int *marks) {
    int i = INDEX, other = BUG && i >= COUNT - 512 ? i ^ 256 : i;
    marks[i / 1024] = 1;
    int value = churn(values[other]); // <- late_block_race
    if (i < COUNT - 256)
        values[i] = value + 1; // <- late_block_race
}

//@ bug: late_block_race data-race CUDA_SIM_HOST_THREADS=4
CASE(late_block_race) { TWIN(reverse)<<<BLOCKS, 256>>>(zeros(COUNT), zeros(COUNT / 1024)); }

// The reads are more than a block's log keeps, and the write comes from the first thread that read.
template <bool BUG> __global__ void long_interval(int *out, int rounds) {
    __shared__ int table[64];
    table[threadIdx.x] = threadIdx.x;
    __syncthreads();
    int sum = 0;
    for (int round = 0; round < rounds; round++)
        sum += table[(round + threadIdx.x) % 63];
    sum += table[63 - (threadIdx.x != 0 && threadIdx.x != 40)]; // <- long_interval
    if (!BUG)
        __syncthreads();
    if (threadIdx.x == 40)
        table[63] = sum; // <- long_interval
    out[threadIdx.x] = sum;
}

//@ bug: long_interval data-race
CASE(long_interval) { TWIN(long_interval)<<<1, 64>>>(fresh(64), 2000); }
