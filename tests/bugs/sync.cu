// Bugs for the check `sync`.
#include "bugs.h"

//@ bug: two_barriers divergent-barrier
//@ bug: two_barriers_in_warp divergent-barrier
template <bool BUG> __global__ void either_way(int *low, int *high, int split) {
    if (threadIdx.x < split) {
        low[threadIdx.x] = 1;
        if (BUG)
            __syncthreads(); // <- two_barriers two_barriers_in_warp
        atomicAdd(low + 63, 1);
    } else {
        high[threadIdx.x] = 2;
        if (BUG)
            __syncthreads(); // <- two_barriers two_barriers_in_warp
        atomicMax(high, 1);
    }
    __syncthreads();
}
CASE(two_barriers) { TWIN(either_way)<<<1, 64>>>(zeros(64), zeros(64), 32); }
CASE(two_barriers_in_warp) { TWIN(either_way)<<<1, 32>>>(zeros(64), zeros(64), 16); }

// The fixed twin returns early, which is allowed.
//@ bug: skipped_barrier divergent-barrier
//@ bug: skipped_by_warp divergent-barrier
template <bool BUG> __global__ void some_wait(int *out, int *marks, int n) {
    if (threadIdx.x < n) {
        marks[threadIdx.x] = 1;
        __syncthreads(); // <- skipped_barrier skipped_by_warp
    } else if (!BUG) {
        return;
    }
    out[threadIdx.x] = 2; // <- skipped_barrier skipped_by_warp
}
CASE(skipped_barrier) { TWIN(some_wait)<<<1, 32>>>(fresh(32), fresh(32), 16); }
CASE(skipped_by_warp) { TWIN(some_wait)<<<1, 64>>>(fresh(64), fresh(64), 32); }

//@ bug: uneven_loop divergent-barrier
__global__ void strided(int *out, int *marks, int n) {
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += 64) {
        marks[i] = 1;
        __syncthreads(); // <- uneven_loop
    }
    out[threadIdx.x] = 2; // <- uneven_loop
}
CASE(uneven_loop) { strided<<<1, 64>>>(fresh(64), fresh(128), bug ? 100 : 128); }

//@ bug: not_a_member member-mask
__global__ void first_half(int *out, int last) {
    if (threadIdx.x <= last)
        out[threadIdx.x] = __any_sync(0xffff, threadIdx.x == 3); // <- not_a_member
}
CASE(not_a_member) { first_half<<<1, 32>>>(fresh(32), bug ? 16 : 15); }

//@ bug: masks_differ member-mask
__global__ void two_masks(unsigned low_mask) {
    __syncwarp(threadIdx.x < 16 ? low_mask : 0xffff0000); // <- masks_differ
}
CASE(masks_differ) { two_masks<<<1, 32>>>(bug ? FULL : 0xffff); }

//@ bug: full_mask_in_branch member-mask
__global__ void sum_of_half(int *out, unsigned mask) {
    int value = threadIdx.x;
    if (threadIdx.x < 16)
        value += __shfl_xor_sync(mask, value, 1); // <- full_mask_in_branch
    out[threadIdx.x] = value; // <- full_mask_in_branch
}
CASE(full_mask_in_branch) { sum_of_half<<<1, 32>>>(fresh(32), bug ? FULL : 0xffff); }

// The fixed twin reads such lanes too, and discards what it gets.
//@ bug: exited_lane absent-lane
template <bool BUG> __global__ void warp_sum(int *out, int n) {
    if (threadIdx.x >= n)
        return;
    int sum = threadIdx.x;
    for (int offset = 16; offset; offset /= 2) {
        int other = __shfl_down_sync(FULL, sum, offset); // <- exited_lane
        sum += BUG || threadIdx.x + offset < n ? other : 0;
    }
    if (threadIdx.x == 0)
        *out = sum; // <- exited_lane
}
CASE(exited_lane) { TWIN(warp_sum)<<<1, 32>>>(fresh(1), 20); }

//@ bug: lane_outside_mask absent-lane
__global__ void from_lane(int *out, int lane) {
    if (threadIdx.x < 8)
        out[threadIdx.x] = __shfl_sync(0xff, threadIdx.x, lane); // <- lane_outside_mask
}
CASE(lane_outside_mask) { from_lane<<<1, 32>>>(fresh(8), bug ? 8 : 7); }

//@ bug: barrier_or_shuffle deadlock
__global__ void crossed(int *out, unsigned mask) {
    if (threadIdx.x < 16)
        out[threadIdx.x] = __shfl_sync(mask, 1, 0); // <- barrier_or_shuffle
    __syncthreads(); // <- barrier_or_shuffle
}
CASE(barrier_or_shuffle) { crossed<<<1, 32>>>(fresh(32), bug ? FULL : 0xffff); }

//@ bug: barrier_count deadlock
__global__ void too_few(int threads) {
    asm volatile("bar.sync 1, %0;" ::"r"(threads)); // <- barrier_count
}
CASE(barrier_count) { too_few<<<1, 64>>>(bug ? 96 : 64); }

//@ bug: endless_wait timeout CUDA_SIM_KERNEL_TIMEOUT=2
__global__ void await_flag(volatile int *flag, int wanted) {
    while (*flag != wanted) {} // <- endless_wait
}
CASE(endless_wait) { await_flag<<<1, 32>>>(zeros(1), bug); }

//@ bug: named_barrier_sites divergent-barrier
template <bool BUG> __global__ void two_roles() {
    if (threadIdx.x < 32 && BUG)
        asm volatile("bar.sync 5, 64; // producer"); // <- named_barrier_sites
    else if (threadIdx.x < 64 && BUG)
        asm volatile("bar.sync 5, 64; // consumer"); // <- named_barrier_sites
    else if (threadIdx.x < 32)
        asm volatile("barrier.sync 5, 64; // producer");
    else if (threadIdx.x < 64)
        asm volatile("barrier.sync 5, 64; // consumer");
}
CASE(named_barrier_sites) { TWIN(two_roles)<<<1, 96>>>(); }

// A T4 holds 40 blocks of 1,024 threads.
//@ bug: grid_too_large timeout CUDA_SIM_KERNEL_TIMEOUT=2 CUDA_SIM_GPU=t4
__global__ void meet_all(int *count) {
    if (threadIdx.x == 0) {
        asm volatile("red.add.u32 [%0], 1;" ::"l"(count));
        while (*(volatile int *)count < gridDim.x) {} // <- grid_too_large
    }
}
CASE(grid_too_large) { meet_all<<<bug ? 128 : 4, 1024>>>(zeros(1)); }
