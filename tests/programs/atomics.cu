// Every atomic, in global and shared memory, fought over by many blocks; and fences.
//@ min-arch: 70
//@ run: all-threads
//@ run: four-threads
//@ env: CUDA_SIM_HOST_THREADS=4
#include "check.h"
#include <cuda/atomic>

struct Cells {
    u32 add, sub, umin, umax, all, any, parity, inc, dec, cas;
    s32 smin, smax;
    u64 add64, umax64, parity64, cas64;
    s64 smin64;
    float add_float;
    double add_double;
    u16 cas16[2];
};
constexpr Cells START = {0, 0, FULL, 0, FULL, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, {}};

template <class T, class F> __device__ void update(T *cell, F f) {
    for (T seen = *cell, old; old = seen, (seen = atomicCAS(cell, old, T(f(old)))) != old;) {
    }
}

__device__ void contribute(Cells &c, u32 i) {
    u32 x = mix(i);
    atomicAdd(&c.add, x), atomicSub(&c.sub, x), atomicMin(&c.umin, x), atomicMax(&c.umax, x);
    atomicAnd(&c.all, ~(1u << x % 29)), atomicOr(&c.any, 1u << x % 29), atomicXor(&c.parity, x);
    atomicInc(&c.inc, 76), atomicDec(&c.dec, 76), atomicMin(&c.smin, s32(x)), atomicMax(&c.smax, s32(x));
    atomicAdd(&c.add64, mix64(i)), atomicMax(&c.umax64, mix64(i)), atomicXor(&c.parity64, mix64(i));
    atomicMin(&c.smin64, s64(mix64(i))), atomicAdd(&c.add_float, float(x % 8)), atomicAdd(&c.add_double, double(x));
    if (i % 8 == 0) {
        update(&c.cas, [&](u32 old) { return old * (x | 1); });
        update(&c.cas64, [&](u64 old) { return old * (x | 1); });
        update(&c.cas16[i / 8 % 2], [&](u16 old) { return old + x; });
    }
}

void check_cells(const Cells &got, u32 threads) {
    Cells c = START;
    for (u32 i = 0; i < threads; i++) {
        u32 x = mix(i);
        c.add += x, c.sub -= x, c.umin = min(c.umin, x), c.umax = max(c.umax, x);
        c.all &= ~(1u << x % 29), c.any |= 1u << x % 29, c.parity ^= x;
        c.inc = (c.inc + 1) % 77, c.dec = (c.dec + 76) % 77, c.smin = min(c.smin, s32(x)), c.smax = max(c.smax, s32(x));
        c.add64 += mix64(i), c.umax64 = max(c.umax64, mix64(i)), c.parity64 ^= mix64(i);
        c.smin64 = min(c.smin64, s64(mix64(i))), c.add_float += x % 8, c.add_double += x;
        if (i % 8 == 0)
            c.cas *= x | 1, c.cas64 *= x | 1, c.cas16[i / 8 % 2] += x;
    }
#define FIELD(name) CHECK_EQ(got.name, c.name);
    FIELD(add) FIELD(sub) FIELD(umin) FIELD(umax) FIELD(all) FIELD(any) FIELD(parity) FIELD(inc) FIELD(dec)
    FIELD(cas) FIELD(smin) FIELD(smax) FIELD(add64) FIELD(umax64) FIELD(parity64) FIELD(cas64) FIELD(smin64)
    FIELD(add_float) FIELD(add_double) FIELD(cas16[0]) FIELD(cas16[1])
}

__global__ void in_global(Cells *cells) { contribute(*cells, thread_in_grid()); }

__global__ void in_shared(Cells *out) {
    __shared__ Cells cells;
    if (threadIdx.x == 0)
        cells = *out;
    __syncthreads();
    contribute(cells, threadIdx.x);
    __syncthreads();
    if (threadIdx.x == 0)
        *out = cells;
}

// Each old value is returned exactly once.
__global__ void tickets(u32 *counter, u64 *baton, u32 *taken, u32 *passed) {
    atomicAdd_system(&taken[atomicAdd(counter, 1)], 1);
    atomicAdd(&passed[atomicExch(baton, u64(thread_in_grid() + 1) << 32) >> 32], 1);
}

__global__ void histogram(u32 n, u32 *bins) {
    __shared__ u32 counts[64];
    if (threadIdx.x < 64)
        counts[threadIdx.x] = 0;
    __syncthreads();
    for (u32 i = thread_in_grid(); i < n; i += gridDim.x * blockDim.x)
        atomicAdd_block(&counts[mix(i) % 64], 1);
    __syncthreads();
    if (threadIdx.x < 64)
        atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

// Half the blocks update adjacent cells, and the others the same cells in another order. Each old value is seen once.
template <class T> __global__ void rows(T *cells, u64 *seen) {
    u32 cell = blockIdx.x % 2 ? threadIdx.x : threadIdx.x * 13 % blockDim.x;
    u64 sum = 0;
    for (u32 round = 0; round < 500; round++)
        sum += u64(atomicAdd(&cells[cell], T(1)));
    atomicAdd(&seen[cell], sum);
}

template <class T> void check_rows() {
    Device<T> cells(64, 0);
    Device<u64> seen(64, 0);
    rows<T><<<40, 64>>>(cells, seen);
    EXPECT(cells, T(20000));
    EXPECT(seen, 20000 * 19999 / 2);
}

// The last block to finish adds up what the others published.
__global__ void last_block(volatile u32 *partial, u32 *done, u32 *total) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = mix(blockIdx.x);
        __threadfence();
        is_last = atomicInc(done, gridDim.x - 1) == gridDim.x - 1;
    }
    __syncthreads();
    for (u32 i = threadIdx.x; is_last && i < gridDim.x; i += blockDim.x)
        atomicAdd(total, partial[i]);
}

struct Library {
    cuda::atomic<u32, cuda::thread_scope_device> count;
    cuda::atomic<u8> bytes[2];
    cuda::atomic<s64> most;
    cuda::atomic<double, cuda::thread_scope_device> sum;
};

__global__ void with_library(Library *cells, u32 *plain) {
    u32 i = thread_in_grid();
    cells->count.fetch_add(2, cuda::memory_order_relaxed);
    cells->count.fetch_sub(1, cuda::memory_order_acq_rel);
    cells->bytes[i % 2]++;
    cells->most.fetch_max(s64(i) << 33);
    cells->sum.fetch_add(0.5);
    cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_block);
    cuda::atomic_ref<u32, cuda::thread_scope_device> own(plain[i]);
    own.store(own.load(cuda::memory_order_acquire) + i, cuda::memory_order_release);
}

// A volatile vector is never seen half written, which CUB's look-back relies on.
__global__ void tearing(ulonglong2 *cell, u32 *torn) {
    for (u64 round = 0; round < 20000; round++) {
        u64 low = round * 64 + blockIdx.x, high = ~low;
        asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(cell), "l"(low), "l"(high) : "memory");
        asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(low), "=l"(high) : "l"(cell) : "memory");
        if (low != ~high)
            atomicAdd(torn, 1);
    }
    atomicAdd(torn + 1, 1);
}

// Blocks write interleaved bytes and words. A masked store that rewrote its neighbours would lose counts.
template <class T> __global__ void interleaved(T *cells) {
    for (u32 round = 0; round < 3001; round++) {
        if (threadIdx.x % gridDim.x == blockIdx.x)
            cells[threadIdx.x] += 1;
        __syncthreads();
    }
}

int main() {
    Device<Cells> global(std::vector<Cells>{START}), shared(std::vector<Cells>{START});
    in_global<<<40, 100>>>(global);
    in_shared<<<1, 777>>>(shared);
    SYNC();
    check_cells(global.read()[0], 4000);
    check_cells(shared.read()[0], 777);

    const u32 n = 200 * 150;
    Device<u32> counter(1, 0), taken(n, 0), passed(n + 1, 0);
    Device<u64> baton(1, 0);
    tickets<<<200, 150>>>(counter, baton, taken, passed);
    EXPECT(taken, 1);
    u64 holder = baton.read()[0] >> 32;
    EXPECT(passed, i != holder);

    Device<u32> bins(64, 0);
    histogram<<<7, 200>>>(50000, bins);
    EXPECT(bins, sum_of(50000, [&](u32 j) { return u32(mix(j) % 64 == i); }));

    check_rows<u32>(), check_rows<u64>(), check_rows<float>();

    Device<u32> partial(500), done(1, 0), total(1, 0);
    for (int run = 0; run < 3; run++)
        last_block<<<500, 64>>>(partial, done, total);
    EXPECT(total, 3 * sum_of(500, mix));

    Device<u8> storage(sizeof(Library), 0);
    Device<u32> plain(1010, 0);
    with_library<<<10, 101>>>((Library *)storage.get(), plain);
    EXPECT(plain, i);
    std::vector<u8> bytes = storage.read();
    const Library *library = (const Library *)bytes.data();
    CHECK_EQ(library->count.load(), 1010);
    CHECK(library->bytes[0].load() == 505 % 256 && library->bytes[1].load() == 505 % 256);
    CHECK_EQ(library->most.load(), 1009ll << 33);
    CHECK_EQ(library->sum.load(), 505.0);

    Device<ulonglong2> cell(1);
    Device<u32> torn(2, 0);
    tearing<<<4, 1>>>(cell, torn);
    EXPECT(torn, 4 * i);

    Device<u8> narrow(64, 0);
    Device<u32> words(64, 0);
    interleaved<u8><<<4, 64>>>(narrow);
    interleaved<u32><<<4, 64>>>(words);
    EXPECT(narrow, 3001 % 256);
    EXPECT(words, 3001);
    return finish();
}
