// Bugs that reach memory through a texture, a surface or a tensor map.
//@ flags: -arch=sm_90
#include <cuda.h>

#include "bugs.h"

#define SHARED(pointer) unsigned(__cvta_generic_to_shared(pointer))
#define ASM(...) asm volatile(__VA_ARGS__ : "memory")

cudaTextureObject_t texture_of(const cudaResourceDesc &resource) {
    cudaTextureDesc settings{};
    cudaTextureObject_t texture;
    cudaCreateTextureObject(&texture, &resource, &settings, nullptr);
    return texture;
}

cudaTextureObject_t texture_of(int *memory, size_t count) {
    cudaResourceDesc resource{cudaResourceTypeLinear};
    resource.res.linear = {memory, cudaCreateChannelDesc<int>(), count * sizeof(int)};
    return texture_of(resource);
}

struct Image {
    cudaResourceDesc resource{cudaResourceTypeArray};
    cudaSurfaceObject_t surface;
    Image() {
        auto format = cudaCreateChannelDesc<int>();
        cudaMallocArray(&resource.res.array.array, &format, 32, 2, cudaArraySurfaceLoadStore);
        cudaCreateSurfaceObject(&surface, &resource);
    }
};

__global__ void fill(int *cells) {
    cells[threadIdx.x] = threadIdx.x; // <- texture_in_stream
}

//@ bug: texture_in_stream stream-race
__global__ void fetch(cudaTextureObject_t texture, int *out) {
    out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x); // <- texture_in_stream
}
CASE(texture_in_stream) {
    int *cells = zeros(32), *out = fresh(32);
    cudaTextureObject_t texture = texture_of(cells, 32);
    cudaStream_t stream = new_stream();
    fill<<<1, 32, 0, stream>>>(cells);
    fetch<<<1, 32, 0, bug ? new_stream() : stream>>>(texture, out);
}

// The twin reads a texel before it writes it, which is coherent.
//@ bug: stale_texel noncoherent-load
template <bool BUG> __global__ void refetch(cudaTextureObject_t texture, int *cells, int *out) {
    if (!BUG)
        out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x);
    __syncthreads();
    cells[threadIdx.x] = 7; // <- stale_texel
    __syncthreads();
    if (BUG)
        out[threadIdx.x] = tex1Dfetch<int>(texture, threadIdx.x); // <- stale_texel
}
CASE(stale_texel) {
    int *cells = zeros(32);
    TWIN(refetch)<<<1, 32>>>(texture_of(cells, 32), cells, fresh(32));
}

// The twin's lanes store the same value.
//@ bug: surface_race data-race
template <bool BUG> __global__ void paint(cudaSurfaceObject_t surface) {
    surf2Dwrite<int>(BUG ? threadIdx.x : 1, surface, threadIdx.x % 32 * 4, 0); // <- surface_race
}
CASE(surface_race) { TWIN(paint)<<<1, 64>>>(Image().surface); }

//@ bug: unwritten_texel uninitialised
__global__ void paint_row(cudaSurfaceObject_t surface) { surf2Dwrite<int>(3, surface, threadIdx.x * 4, 0); }
__global__ void double_row(cudaTextureObject_t texture, int row, int *out) {
    int texel = tex2D<int>(texture, threadIdx.x, row); // <- unwritten_texel
    out[threadIdx.x] = 2 * texel;                      // <- unwritten_texel
}
CASE(unwritten_texel) {
    Image image;
    paint_row<<<1, 32>>>(image.surface);
    double_row<<<1, 32>>>(texture_of(image.resource), bug, fresh(32));
}

//@ bug: undefined_surface uninitialised
__global__ void paint_thrice(const int *in, cudaSurfaceObject_t surface) {
    int value = in[threadIdx.x];                              // <- undefined_surface
    surf2Dwrite<int>(3 * value, surface, threadIdx.x * 4, 0); // <- undefined_surface
}
CASE(undefined_surface) { paint_thrice<<<1, 32>>>(bug ? fresh(32) : zeros(32), Image().surface); }

// The box has two swizzled rows, and only the first was written.
//@ bug: undefined_tensor uninitialised
__global__ void load_box(const __grid_constant__ CUtensorMap map, int row, int *out) {
    __shared__ alignas(1024) int box[2][32];
    __shared__ unsigned long long barrier;
    if (threadIdx.x == 0) {
        ASM("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(SHARED(&barrier)));
        ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;" ::"r"(SHARED(&barrier)));
        ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(SHARED(box)), "l"(&map), "r"(SHARED(&barrier))); // <- undefined_tensor
    }
    __syncthreads();
    ASM("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0; @!done bra again; }" ::"r"(SHARED(&barrier)));
    out[threadIdx.x] = 3 * box[row][threadIdx.x]; // <- undefined_tensor
}
CASE(undefined_tensor) {
    int *rows = fresh(64);
    cudaMemset(rows, 0, 32 * sizeof(int));
    void *encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
    CUtensorMap map;
    cuuint64_t size[] = {32, 2}, stride[] = {128};
    cuuint32_t box[] = {32, 2}, steps[] = {1, 1};
    reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, rows, size, stride, box, steps,
        CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    load_box<<<1, 32>>>(map, bug, fresh(32));
}
