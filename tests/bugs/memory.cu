// Bugs for the checks `mem`, `leak` and `api`.
#include "bugs.h"

//@ bug: global_overrun out-of-bounds
template <bool BUG> __global__ void scale(int *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (BUG || i < n)
        x[i] = 2; // <- global_overrun
}
CASE(global_overrun) { TWIN(scale)<<<4, 256>>>(fresh(1001), 1001); }

//@ bug: one_byte_over out-of-bounds
__global__ void terminate_text(char *text, int length) {
    text[length] = 0; // <- one_byte_over
}
CASE(one_byte_over) {
    char *text;
    cudaMalloc(&text, bug ? 5 : 6);
    terminate_text<<<1, 1>>>(text, 5);
}

//@ bug: underrun out-of-bounds
template <bool BUG> __global__ void difference(int *out, const int *in) {
    int i = threadIdx.x;
    out[i] = BUG || i > 0 ? in[i - 1] : 0; // <- underrun
}
CASE(underrun) { TWIN(difference)<<<1, 32>>>(fresh(32), zeros(32)); }

//@ bug: vector_tail out-of-bounds
__global__ void sum_by_fours(int *out, const int4 *in) {
    int4 four = in[threadIdx.x]; // <- vector_tail
    out[threadIdx.x] = four.x + four.y + four.z + four.w;
}
CASE(vector_tail) { sum_by_fours<<<1, 3>>>(fresh(3), (int4 *)zeros(bug ? 10 : 12)); }

//@ bug: far_overrun out-of-bounds
__global__ void strided(int *x, int stride) {
    x[threadIdx.x * stride] = 1; // <- far_overrun
}
CASE(far_overrun) { strided<<<1, 32>>>(fresh(32), bug ? 1024 : 1); }

//@ bug: atomic_overrun out-of-bounds
__global__ void count_in_bins(int *bins, int last) {
    atomicAdd(&bins[threadIdx.x % (last + 1)], 1); // <- atomic_overrun
}
CASE(atomic_overrun) { count_in_bins<<<1, 32>>>(zeros(10), bug ? 10 : 9); }

//@ bug: managed_overrun out-of-bounds
__global__ void number(int *x) {
    x[threadIdx.x] = threadIdx.x; // <- managed_overrun pinned_overrun host_pointer null_pointer use_after_free reused_size freed_in_stream freed_in_other_stream
}
CASE(managed_overrun) {
    int *x;
    cudaMallocManaged(&x, 30 * sizeof(int));
    number<<<1, bug ? 32 : 30>>>(x);
}

//@ bug: pinned_overrun out-of-bounds
CASE(pinned_overrun) {
    int *x;
    cudaMallocHost(&x, 31 * sizeof(int));
    number<<<1, bug ? 32 : 31>>>(x);
}

//@ bug: host_pointer invalid-address
CASE(host_pointer) { number<<<1, 32>>>(bug ? new int[32] : fresh(32)); }

//@ bug: null_pointer invalid-address
CASE(null_pointer) { number<<<1, 1>>>(bug ? nullptr : fresh(1)); }

//@ bug: use_after_free use-after-free
CASE(use_after_free) {
    int *x = fresh(32);
    cudaFree(bug ? x : nullptr);
    number<<<1, 32>>>(x);
}

//@ bug: reused_size use-after-free
CASE(reused_size) {
    int *old = fresh(32);
    cudaFree(old);
    int *again = fresh(32);
    number<<<1, 32>>>(bug ? old : again);
}

//@ bug: freed_in_stream use-after-free
CASE(freed_in_stream) {
    cudaStream_t stream = new_stream();
    int *x;
    cudaMallocAsync(&x, 128, stream);
    cudaFreeAsync(bug ? x : nullptr, stream);
    number<<<1, 32, 0, stream>>>(x);
    cudaFreeAsync(bug ? nullptr : x, stream);
}

// The kernel is done by the time of the free, but nothing says so.
//@ bug: freed_in_other_stream use-after-free
CASE(freed_in_other_stream) {
    cudaStream_t user = new_stream(), other = new_stream();
    int *x, *pinned;
    // With pinned memory about, a checked launch has run when its call returns, and so before the free.
    cudaMallocHost(&pinned, 4);
    cudaMallocAsync(&x, 128, user);
    cudaStreamSynchronize(user);
    number<<<1, 32, 0, user>>>(x);
    cudaFreeAsync(x, bug ? other : user);
}

//@ bug: constant_overrun out-of-bounds
__constant__ int table[4] = {1, 2, 3, 4};
__global__ void look_up(int *out) {
    out[threadIdx.x] = table[threadIdx.x]; // <- constant_overrun
}
CASE(constant_overrun) { look_up<<<1, bug ? 5 : 4>>>(fresh(5)); }

//@ bug: variable_overrun out-of-bounds
__device__ int totals[6];
__global__ void set_totals() {
    totals[threadIdx.x] = 1; // <- variable_overrun
}
CASE(variable_overrun) { set_totals<<<1, bug ? 8 : 6>>>(); }

//@ bug: into_next_array out-of-bounds
__global__ void two_arrays(int *out, int shift) {
    __shared__ int first[32], second[32];
    first[threadIdx.x] = second[threadIdx.x] = 1;
    __syncthreads();
    int value = first[threadIdx.x + shift]; // <- into_next_array
    out[threadIdx.x] = value + second[31 - threadIdx.x];
}
CASE(into_next_array) { two_arrays<<<1, 32>>>(fresh(32), bug); }

//@ bug: into_previous_array out-of-bounds
__global__ void halo(int *out, int shift) {
    __shared__ int left[32], right[32];
    left[threadIdx.x] = right[threadIdx.x] = 1;
    __syncthreads();
    int value = right[threadIdx.x - shift]; // <- into_previous_array
    out[threadIdx.x] = value + left[31 - threadIdx.x];
}
CASE(into_previous_array) { halo<<<1, 32>>>(fresh(32), bug); }

//@ bug: dynamic_shared_short out-of-bounds
__global__ void stage(int *out) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = 1; // <- dynamic_shared_short
    __syncthreads();
    out[threadIdx.x] = staged[0];
}
CASE(dynamic_shared_short) { stage<<<1, 20, bug ? 20 : 20 * sizeof(int)>>>(fresh(20)); }

//@ bug: local_overrun out-of-bounds
__global__ void tally(int *out, int last) {
    int counts[8] = {};
    counts[last] = 1; // <- local_overrun
    *out = counts[*out];
}
CASE(local_overrun) { tally<<<1, 1>>>(zeros(1), bug ? 8 : 7); }

//@ bug: callers_frame out-of-bounds
__device__ __noinline__ void clear(int *values, int count) {
#pragma unroll 1
    for (int i = 0; i < count; i++)
        values[i] = 0; // <- callers_frame
}
__global__ void clear_own(int *out, int count) {
    int values[4];
    clear(values, count);
    *out = values[*out];
}
CASE(callers_frame) { clear_own<<<1, 1>>>(zeros(1), bug ? 6 : 4); }

//@ bug: heap_overrun out-of-bounds
__global__ void use_heap(int size) {
    volatile char *text = (char *)malloc(size);
    text[10] = 0; // <- heap_overrun
    free((void *)text);
}
CASE(heap_overrun) { use_heap<<<1, 1>>>(bug ? 10 : 11); }

//@ bug: heap_use_after_free use-after-free
__device__ int *kept;
__global__ void keep() { kept = (int *)malloc(4); }
__global__ void drop() {
    free(kept); // <- heap_double_free
}
__global__ void write_kept() {
    *kept = 1; // <- heap_use_after_free
}
CASE(heap_use_after_free) {
    keep<<<1, 1>>>();
    if (bug)
        drop<<<1, 1>>>();
    write_kept<<<1, 1>>>();
}

//@ bug: heap_double_free bad-free
CASE(heap_double_free) {
    keep<<<1, 1>>>();
    for (int times = 0; times <= bug; times++)
        drop<<<1, 1>>>();
}

//@ bug: misaligned misaligned
__global__ void write_header(char *bytes, int offset) {
    *(int *)(bytes + offset) = 7; // <- misaligned
}
CASE(misaligned) { write_header<<<1, 1>>>((char *)fresh(4), bug ? 2 : 4); }

//@ bug: misaligned_shared misaligned
__global__ void mixed_types(double *out, int floats) {
    extern __shared__ __align__(8) float pool[];
    volatile double *sum = (double *)(pool + floats);
    *sum = 1; // <- misaligned_shared
    *out = *sum;
}
CASE(misaligned_shared) { mixed_types<<<1, 1, 64>>>((double *)fresh(2), bug ? 3 : 4); }

//@ bug: double_free bad-free
CASE(double_free) {
    int *x = fresh(8);
    cudaFree(x);
    cudaFree(bug ? x : nullptr); // <- double_free
}

//@ bug: free_of_middle bad-free
CASE(free_of_middle) {
    cudaFree(fresh(8) + bug); // <- free_of_middle
}

//@ bug: free_of_pinned bad-free
CASE(free_of_pinned) {
    int *x;
    cudaMallocHost(&x, 4);
    bug ? cudaFree(x) : cudaFreeHost(x); // <- free_of_pinned
}

//@ bug: long_copy bad-copy
CASE(long_copy) {
    int host[9] = {};
    cudaMemcpy(fresh(bug ? 8 : 9), host, sizeof host, cudaMemcpyHostToDevice); // <- long_copy
}

//@ bug: swapped_copy bad-copy
CASE(swapped_copy) {
    int host[8], *device = zeros(8);
    cudaMemcpy(bug ? host : device, host + 4, 16, cudaMemcpyHostToDevice); // <- swapped_copy
}

//@ bug: copy_from_freed bad-copy
CASE(copy_from_freed) {
    int host[8], *device = zeros(8);
    cudaFree(bug ? device : nullptr);
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost); // <- copy_from_freed
}

//@ bug: overlapping_copy bad-copy
CASE(overlapping_copy) {
    int *x = zeros(16);
    cudaMemcpy(x + (bug ? 4 : 8), x, 8 * sizeof(int), cudaMemcpyDeviceToDevice); // <- overlapping_copy
}

//@ bug: long_fill bad-copy
CASE(long_fill) {
    cudaMemset(fresh(8), 0, bug ? 33 : 32); // <- long_fill
}

//@ bug: leak leak
CASE(leak) {
    for (int round = 0; round < 3; round++) {
        int *x;
        cudaMalloc(&x, 100); // <- leak
        cudaFree(bug ? nullptr : x);
    }
}

//@ bug: heap_leak leak
__global__ void forget(bool bug) {
    kept = (int *)malloc(24); // <- heap_leak
    free(bug ? nullptr : kept);
}
CASE(heap_leak) { forget<<<1, 1>>>(bug); }

//@ bug: ignored_error failed-call
CASE(ignored_error) {
    number<<<1, bug ? 2048 : 32>>>(fresh(2048)); // <- ignored_error
}

// The index passes 2^31, and would land in `other`.
//@ bug: index_overflow out-of-bounds CUDA_SIM_MEMORY=8G
template <bool BUG> __global__ void set_row(char *table, int row, int width) {
    table[BUG ? row * width : (long long)row * width] = 3; // <- index_overflow
}
CASE(index_overflow) {
    int *other = fresh(size_t(262144) * 2240), *table = fresh(size_t(262144) * 2240);
    TWIN(set_row)<<<1, 1>>>((char *)table, 255999 + !other, 8960);
}

// On a T4 each lane's address must be valid, even one that gives no row.
//@ bug: unused_row misaligned CUDA_SIM_GPU=t4
template <bool BUG> __global__ void load_two_tiles(unsigned *out) {
    __shared__ alignas(16) unsigned tile[64];
    tile[threadIdx.x] = tile[threadIdx.x + 32] = 1;
    __syncthreads();
    unsigned a, b, address = __cvta_generic_to_shared(tile + 4 * (threadIdx.x % 16)) + (BUG ? threadIdx.x / 16 * 4 : 0);
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0,%1}, [%2];" : "=r"(a), "=r"(b) : "r"(address) : "memory"); // <- unused_row
    out[threadIdx.x] = a + b;
}
CASE(unused_row) { TWIN(load_two_tiles)<<<1, 32>>>((unsigned *)fresh(32)); }

//@ bug: next_local out-of-bounds
__global__ void two_arrays(int *out, int count, int pick) {
    int first[8], second[8];
    for (int i = 0; i < count; i++) {
        second[i % 8] = -i;
        first[i] = i; // <- next_local
    }
    *out = first[pick] + second[pick];
}
CASE(next_local) { two_arrays<<<1, 1>>>(fresh(1), 8 + bug, 3); }

// The twin uses three of the four elements, as where a compiler has widened the load.
//@ bug: used_vector_end out-of-bounds
template <bool BUG> __global__ void add_elements(const int *in, int *out) {
    int x, y, z, w;
    asm volatile("ld.v4.s32 {%0, %1, %2, %3}, [%4];" : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "l"(in)); // <- used_vector_end
    *out = x + (BUG ? w : z);
}
CASE(used_vector_end) { TWIN(add_elements)<<<1, 1>>>(zeros(3), fresh(1)); }
