// Bugs in which an access may not see a write: volatile data, the non-coherent cache, the async proxy and dependent launches.
//@ flags: -arch=sm_90
#include "bugs.h"

#define SHARED(pointer) unsigned(__cvta_generic_to_shared(pointer))
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")

//@ bug: volatile_block data-race
template <bool BUG> __global__ void broadcast(int *out) {
    __shared__ volatile int total;
    if (threadIdx.x == 0)
        total = 99; // <- volatile_block
    if (!BUG)
        __syncthreads();
    out[threadIdx.x] = total; // <- volatile_block
}
CASE(volatile_block) { TWIN(broadcast)<<<1, 128>>>(fresh(128)); }

//@ bug: volatile_warp data-race
template <bool BUG> __global__ void in_lockstep(int *out) {
    __shared__ volatile int parts[32];
    parts[threadIdx.x] = threadIdx.x; // <- volatile_warp
    if (!BUG)
        asm volatile("bar.warp.sync -1;");
    out[threadIdx.x] = parts[threadIdx.x ^ 1]; // <- volatile_warp
}
CASE(volatile_warp) { TWIN(in_lockstep)<<<1, 32>>>(fresh(32)); }

// The flag is silent. The reader needs no fence, since a volatile load bypasses the first-level cache.
template <int FENCE> __global__ void publish(volatile int *flag, volatile int *data, int *out) {
    if (blockIdx.x == 0) {
        *data = 7; // <- volatile_unfenced volatile_narrow_fence
        if (FENCE == 1)
            asm volatile("membar.cta;");
        if (FENCE == 2)
            asm volatile("membar.gl;");
        *flag = 1;
    } else {
        while (*flag == 0) {}
        *out = *data; // <- volatile_unfenced volatile_narrow_fence
    }
}
//@ bug: volatile_unfenced data-race
CASE(volatile_unfenced) { (bug ? publish<0> : publish<2>)<<<2, 1>>>(zeros(1), zeros(1), fresh(1)); }
//@ bug: volatile_narrow_fence data-race
CASE(volatile_narrow_fence) { (bug ? publish<1> : publish<2>)<<<2, 1>>>(zeros(1), zeros(1), fresh(1)); }

// The first race that is found is within a warp, and __syncwarp() would not mend the others.
//@ bug: loop_overwrite data-race
template <bool BUG> __global__ void reuse_tile(const int *in, int *out, int steps) {
    __shared__ int tile[16];
    int sum = 0;
    for (int step = 0; step < steps; step++) {
        if (threadIdx.x < 16)
            tile[threadIdx.x] = in[16 * step + threadIdx.x]; // <- loop_overwrite
        __syncthreads();
        for (int j = 0; j < 16; j++)
            sum += tile[j]; // <- loop_overwrite
        if (!BUG)
            __syncthreads();
    }
    out[threadIdx.x] = sum;
}
CASE(loop_overwrite) { TWIN(reuse_tile)<<<1, 128>>>(zeros(64), fresh(128), 4); }

// The twin updates in place what it has loaded through that cache, which works.
//@ bug: noncoherent_load noncoherent-load
template <bool BUG> __global__ void reverse(int *cells, int *out) {
    int before = __ldg(&cells[threadIdx.x]);
    cells[threadIdx.x] = before + threadIdx.x; // <- noncoherent_load
    __syncthreads();
    out[threadIdx.x] = BUG ? __ldg(&cells[63 - threadIdx.x]) : cells[63 - threadIdx.x]; // <- noncoherent_load
}
CASE(noncoherent_load) { TWIN(reverse)<<<1, 64>>>(zeros(64), fresh(64)); }

// With 0 no thread has a proxy fence, with 1 only the first, and with 2 all.
template <int FENCES> __global__ void store_tile(int *out) {
    __shared__ alignas(128) int tile[128];
    tile[threadIdx.x] = threadIdx.x; // <- no_proxy_fence one_proxy_fence
    if (FENCES == 2 || FENCES == 1 && threadIdx.x == 0)
        ASM("fence.proxy.async.shared::cta;" ::);
    __syncthreads();
    if (threadIdx.x == 0) {
        ASM("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" ::"l"(out), "r"(SHARED(tile))); // <- no_proxy_fence one_proxy_fence
        ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::);
    }
}
//@ bug: no_proxy_fence proxy-fence
CASE(no_proxy_fence) { (bug ? store_tile<0> : store_tile<2>)<<<1, 128>>>(fresh(128)); }
//@ bug: one_proxy_fence proxy-fence
CASE(one_proxy_fence) { (bug ? store_tile<1> : store_tile<2>)<<<1, 128>>>(fresh(128)); }

// The copy may land before the stores that it should replace. The twin's one fence is after the barrier, which is enough.
//@ bug: unfenced_bulk_load proxy-fence
template <bool BUG> __global__ void load_tile(const int *in, int *out) {
    __shared__ alignas(128) int tile[64];
    __shared__ unsigned long long barrier;
    if (threadIdx.x == 0)
        ASM("mbarrier.init.shared.b64 [%0], 1;" ::"r"(SHARED(&barrier)));
    tile[threadIdx.x] = 5; // <- unfenced_bulk_load
    __syncthreads();
    if (threadIdx.x == 0) {
        if (!BUG)
            ASM("fence.proxy.async;" ::);
        ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" ::"r"(SHARED(&barrier)));
        ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];" ::"r"(SHARED(tile)), "l"(in), "r"(SHARED(&barrier))); // <- unfenced_bulk_load
    }
    ASM("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra again; }" ::"r"(SHARED(&barrier)));
    out[threadIdx.x] = tile[threadIdx.x];
}
CASE(unfenced_bulk_load) { TWIN(load_tile)<<<1, 64>>>(zeros(64), fresh(64)); }

// One thread's wait serves the threads that a barrier orders after it. What the primary does not touch needs none.
//@ bug: dependent_launch stream-race
__global__ void produce(int *cells) {
    ASM("griddepcontrol.launch_dependents;" ::);
    cells[threadIdx.x] = threadIdx.x; // <- dependent_launch
}
template <bool BUG> __global__ void consume(const int *cells, const int *weights, int *out) {
    int weight = weights[threadIdx.x];
    if (!BUG && threadIdx.x == 0)
        ASM("griddepcontrol.wait;" ::);
    __syncthreads();
    out[threadIdx.x] = weight * cells[threadIdx.x]; // <- dependent_launch
}
CASE(dependent_launch) {
    int *cells = zeros(64), *weights = zeros(64), *out = fresh(64);
    cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{dim3(1), dim3(64), 0, new_stream(), &early, 1};
    produce<<<1, 64, 0, config.stream>>>(cells);
    cudaLaunchKernelEx(&config, TWIN(consume), cells, weights, out);
}

// Two warps store the same matrix, which is no race unless the values differ.
//@ bug: different_matrices data-race
template <bool BUG> __global__ void store_twice() {
    __shared__ alignas(16) int tile[32];
    int value = BUG ? threadIdx.x : threadIdx.x % 32;
    ASM("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(SHARED(&tile[threadIdx.x % 8 * 4])), "r"(value)); // <- different_matrices
}
CASE(different_matrices) { TWIN(store_twice)<<<1, 64>>>(); }

//@ bug: undefined_matrix uninitialised
__global__ void through_matrix(const int *in, int *out) {
    __shared__ alignas(16) int tile[32];
    int value = in[threadIdx.x]; // <- undefined_matrix
    ASM("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%0], {%1};" ::"r"(SHARED(&tile[threadIdx.x % 8 * 4])), "r"(value));
    out[threadIdx.x] = tile[threadIdx.x] + 1; // <- undefined_matrix
}
CASE(undefined_matrix) { through_matrix<<<1, 32>>>(bug ? fresh(32) : zeros(32), fresh(32)); }

// A lock orders the two stores only with a fence on each side.
template <bool ACQUIRES, bool RELEASES> __global__ void under_lock(int *lock, volatile int *owner) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    if (ACQUIRES)
        asm volatile("membar.gl;");
    *owner = blockIdx.x; // <- lock_without_acquire lock_without_release
    if (RELEASES)
        asm volatile("membar.gl;");
    *(volatile int *)lock = 0;
}
//@ bug: lock_without_acquire data-race
CASE(lock_without_acquire) { (bug ? under_lock<false, true> : under_lock<true, true>)<<<2, 1>>>(zeros(1), fresh(1)); }
//@ bug: lock_without_release data-race
CASE(lock_without_release) { (bug ? under_lock<true, false> : under_lock<true, true>)<<<2, 1>>>(zeros(1), fresh(1)); }

// The twin is the programming guide's reduction, whose last block has no acquire, and all its blocks store one value to `busy`.
//@ bug: volatile_total data-race
template <bool BUG> __global__ void last_block_sums(volatile int *parts, unsigned *count, volatile int *busy) {
    *busy = 1;
    parts[blockIdx.x] = blockIdx.x + 1; // <- volatile_total
    if (!BUG)
        asm volatile("membar.gl;");
    if (atomicInc(count, 2) == 1)
        parts[0] = parts[0] + parts[1]; // <- volatile_total
}
CASE(volatile_total) { TWIN(last_block_sums)<<<2, 1>>>(fresh(2), (unsigned *)zeros(1), fresh(1)); }

// The faulty critical section gets the lock first, where its missing fence does no harm.
//@ bug: first_to_lock data-race
template <bool BUG> __global__ void take_turns(int *lock, int *owner) {
    asm volatile("{ .reg .pred p; .reg .u32 old; spin: atom.cas.b32 old, [%0], 0, 1; setp.ne.u32 p, old, 0; @p bra spin; }" ::"l"(lock) : "memory");
    if (!BUG || blockIdx.x != 0)
        asm volatile("membar.gl;" ::: "memory");
    *owner = blockIdx.x; // <- first_to_lock
    asm volatile("membar.gl; st.volatile.u32 [%0], 0;" ::"l"(lock) : "memory");
}
CASE(first_to_lock) { TWIN(take_turns)<<<2, 1>>>(zeros(1), fresh(1)); }
