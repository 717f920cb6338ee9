// Bugs around `wgmma`.
//@ flags: -gencode arch=compute_90a,code=[compute_90a,sm_90a]
#include "bugs.h"

#define ASM(...) asm volatile(__VA_ARGS__ : "memory")

// One thread's wait ends the product for its whole warpgroup, as CUTLASS assumes when that thread releases the tile.
//@ bug: tile_released data-race CUDA_SIM_GPU=h100
template <bool BUG> __global__ void multiply(float *out) {
    __shared__ alignas(128) int tile[512];
    for (int index = threadIdx.x; index < 512; index += 128)
        tile[index] = 0;
    ASM("fence.proxy.async;" ::);
    __syncthreads();
    unsigned long long descriptor = (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32;
    float d[4] = {};
    ASM("wgmma.fence.sync.aligned;" ::);
    ASM("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(descriptor));
    ASM("wgmma.commit_group.sync.aligned;" ::);
    if (BUG)
        __syncthreads();
    else
        ASM("wgmma.wait_group.sync.aligned 0;" ::);
    if (threadIdx.x == 0)
        tile[511] = 1; // <- tile_released
    ASM("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :); // <- tile_released
    out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}
CASE(tile_released) { TWIN(multiply)<<<1, 128>>>((float *)fresh(128)); }
