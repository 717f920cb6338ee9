// Bugs for the check `init`. The first tagged line uses the value, and the other loads it.
#include "bugs.h"

//@ bug: accumulate uninitialised
__global__ void add_to(int *sums, const int *terms) {
    sums[threadIdx.x] += terms[threadIdx.x]; // <- accumulate short_fill copied_on_device
}
CASE(accumulate) { add_to<<<1, 32>>>(bug ? fresh(32) : zeros(32), zeros(32)); }

//@ bug: short_fill uninitialised
CASE(short_fill) {
    int *sums = fresh(32);
    cudaMemset(sums, 0, 32 * sizeof(int) - bug);
    add_to<<<1, 32>>>(sums, zeros(32));
}

//@ bug: copied_on_device uninitialised
CASE(copied_on_device) {
    int *sums = zeros(32);
    cudaMemcpy(sums + 8, bug ? fresh(4) : zeros(4), 16, cudaMemcpyDeviceToDevice);
    add_to<<<1, 32>>>(sums, zeros(32));
}

//@ bug: doubled uninitialised
__global__ void twice(int *out, const int *in) {
    int value = in[threadIdx.x]; // <- doubled copied_by_kernel
    out[threadIdx.x] = value * 2; // <- doubled copied_by_kernel
}
CASE(doubled) { twice<<<1, 32>>>(fresh(32), bug ? fresh(32) : zeros(32)); }

//@ bug: copied_by_kernel uninitialised
__global__ void copy(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }
CASE(copied_by_kernel) {
    int *middle = zeros(32);
    copy<<<1, 32>>>(middle, fresh(32));
    twice<<<1, 32>>>(fresh(32), bug ? middle : zeros(32));
}

//@ bug: branch uninitialised
__global__ void count_matches(int *count, const int *keys) {
    int key = keys[threadIdx.x] * 3 + 5; // <- branch
    if (key == 42) // <- branch
        atomicAdd(count, 1);
}
CASE(branch) { count_matches<<<1, 32>>>(zeros(1), bug ? fresh(32) : zeros(32)); }

//@ bug: address uninitialised
__global__ void gather(int *out, const int *in, const int *indexes) {
    int index = indexes[threadIdx.x]; // <- address
    out[threadIdx.x] = in[index]; // <- address
}
CASE(address) { gather<<<1, 32>>>(fresh(32), zeros(32), bug ? fresh(32) : zeros(32)); }

//@ bug: counter uninitialised
__global__ void count_threads(int *count) {
    atomicAdd(count, 1); // <- counter
}
CASE(counter) { count_threads<<<2, 32>>>(bug ? fresh(1) : zeros(1)); }

//@ bug: shared_tail uninitialised
template <bool BUG> __global__ void block_sum(float *out, int n) {
    __shared__ float values[64];
    if (threadIdx.x < n || !BUG)
        values[threadIdx.x] = threadIdx.x < n;
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < 64; i++)
        sum += values[i]; // <- shared_tail
    if (threadIdx.x == 0)
        *out = sum; // <- shared_tail
}
CASE(shared_tail) { TWIN(block_sum)<<<1, 64>>>((float *)fresh(1), 50); }

// What one block left is not the next one's.
//@ bug: shared_of_last_block uninitialised
template <bool BUG> __global__ void shared_bins(int *out) {
    __shared__ int bins[32];
    if (!BUG || blockIdx.x == 0)
        bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[threadIdx.x / 2], 1); // <- shared_of_last_block
    __syncthreads();
    out[blockIdx.x * 32 + threadIdx.x] = bins[threadIdx.x]; // <- shared_of_last_block
}
CASE(shared_of_last_block) { TWIN(shared_bins)<<<2, 32>>>(fresh(64)); }

//@ bug: local_array uninitialised
__global__ void partial_table(int *out, int filled, int wanted) {
    int table[16];
    for (int i = 0; i < filled; i++)
        table[i] = i * i;
    *out = table[wanted] + 1; // <- local_array
}
CASE(local_array) { partial_table<<<1, 1>>>(fresh(1), bug ? 9 : 10, 9); }

//@ bug: heap uninitialised
__global__ void from_heap(int *out, bool bug) {
    volatile int *node = (int *)malloc(8);
    node[bug] = 1;
    *out = node[0] - 1; // <- heap
    free((void *)node);
}
CASE(heap) { from_heap<<<1, 1>>>(fresh(1), bug); }

//@ bug: through_shuffle uninitialised
__global__ void neighbour(int *out, const int *in) {
    int own = in[threadIdx.x]; // <- through_shuffle
    int other = __shfl_xor_sync(FULL, own, 1);
    if (threadIdx.x % 2 == 0)
        out[threadIdx.x] = other + 1; // <- through_shuffle
}
CASE(through_shuffle) {
    int *in = fresh(32);
    cudaMemset2D(in + !bug, 8, 0, 4, 16);
    neighbour<<<1, 32>>>(fresh(32), in);
}

// The fixed twin moves the padding, and picks a field out of a wider load.
//@ bug: padding uninitialised
struct __align__(8) Entry {
    char tag;
    int value;
};
__global__ void fill_entries(Entry *entries) { entries[threadIdx.x].tag = 1, entries[threadIdx.x].value = 2; }
template <bool BUG> __global__ void hash_entries(int *out, Entry *copies, const Entry *entries) {
    __shared__ Entry staged[32];
    staged[threadIdx.x] = copies[threadIdx.x] = entries[threadIdx.x];
    __syncthreads();
    Entry entry = staged[31 - threadIdx.x];
    out[threadIdx.x] = entry.tag + entry.value;
    if (BUG)
        out[threadIdx.x] = *(int *)&entries[threadIdx.x] * 31; // <- padding
}
CASE(padding) {
    Entry *entries = (Entry *)fresh(64);
    fill_entries<<<1, 32>>>(entries);
    TWIN(hash_entries)<<<1, 32>>>(fresh(32), (Entry *)fresh(64), entries);
}

// The fixed twin computes from the undefined lanes too, and discards that.
//@ bug: selected uninitialised
__global__ void rectify(float *out, const volatile float *in, int valid) {
    float value = fmaxf(in[threadIdx.x] * 3, 0); // <- selected
    out[threadIdx.x] = threadIdx.x < valid ? value : 0; // <- selected
}
CASE(selected) {
    float *in = (float *)fresh(32);
    cudaMemset(in, 0, 20 * sizeof(float));
    rectify<<<1, 32>>>((float *)fresh(32), in, bug ? 21 : 20);
}

//@ bug: bit_field uninitialised
struct Flags {
    unsigned seen : 1, open : 1;
};
__global__ void set_seen(Flags *flags) { flags->seen = 1; }
__global__ void read_flag(int *out, Flags *flags, bool bug) {
    __shared__ Flags own;
    own.seen = flags->seen; // <- bit_field
    __syncthreads();
    *out = (bug ? own.open : own.seen) + 1; // <- bit_field
}
CASE(bit_field) {
    Flags *flags = (Flags *)fresh(1);
    set_seen<<<1, 1>>>(flags);
    read_flag<<<1, 1>>>(fresh(1), flags, bug);
}

// Only the lowest byte is written, and a sum carries undefined bits upwards alone.
//@ bug: sum_of_padding uninitialised
__global__ void double_byte(const int *cell, int *out, int mask) {
    int word = *cell; // <- sum_of_padding
    asm("add.s32 %0, %0, %0;" : "+r"(word));
    *out = word & mask; // <- sum_of_padding
}
CASE(sum_of_padding) {
    int *cell = fresh(1);
    cudaMemset(cell, 1, 1);
    double_byte<<<1, 1>>>(cell, fresh(1), bug ? 0x3ff : 0x1ff);
}

// The fixed twin has memory that the host can write.
//@ bug: pool_memory uninitialised
__global__ void negate(int *x) {
    *x = -*x; // <- pool_memory
}
CASE(pool_memory) {
    int *x;
    bug ? cudaMallocAsync(&x, 4, nullptr) : cudaMallocManaged(&x, 4);
    negate<<<1, 1>>>(x);
}

// Few values of the operand make this test true.
//@ bug: is_infinite uninitialised
__global__ void count_infinities(int *count, const int *values) {
    int is_infinite, value = values[threadIdx.x]; // <- is_infinite
    asm("{ .reg .pred p; testp.infinite.f32 p, %1; selp.b32 %0, 1, 0, p; }" : "=r"(is_infinite) : "f"(__int_as_float(value)));
    atomicAdd(count, is_infinite); // <- is_infinite
}
CASE(is_infinite) { count_infinities<<<1, 32>>>(zeros(1), bug ? fresh(32) : zeros(32)); }

//@ bug: unset_register uninitialised
template <bool BUG> __global__ void parity(int *out) {
    int odd;
    if (BUG)
        asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p mov.b32 %0, 1; }" : "=r"(odd) : "r"(threadIdx.x & 1)); // <- unset_register
    else
        asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; mov.b32 %0, 0; @p mov.b32 %0, 1; }" : "=r"(odd) : "r"(threadIdx.x & 1));
    out[threadIdx.x] = odd; // <- unset_register
}
CASE(unset_register) { TWIN(parity)<<<1, 64>>>(fresh(64)); }

//@ bug: printed uninitialised
__global__ void print_cell(const int *cell) {
    int value = *cell; // <- printed
    printf("%.0s%.0d", "", value); // <- printed
}
CASE(printed) { print_cell<<<1, 1>>>(bug ? fresh(1) : zeros(1)); }

//@ bug: across_recursion uninitialised
__device__ __noinline__ int sum_from(const int *cells, int index) {
    if (index < 0)
        return 0;
    int own = cells[index]; // <- across_recursion
    asm volatile("" : "+r"(own));
    return sum_from(cells, index - 1) / 2 + own;
}
__global__ void halving_sum(const int *cells, int *out) { *out = sum_from(cells, 2); } // <- across_recursion
CASE(across_recursion) {
    int *cells = fresh(3);
    cudaMemset(cells, 0, bug ? 8 : 12);
    halving_sum<<<1, 1>>>(cells, fresh(1));
}
