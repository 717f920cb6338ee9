// The runtime's host-side calls, on two devices of 1 GiB. Occupancy is judged by the toolkit's own calculator.
#include <cstdio>
#include <cstring>
#include <cuda_occupancy.h>
#include <cuda_runtime.h>
#include <vector>

int failures;
#define CHECK(...) ((__VA_ARGS__) || (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), failures++))
#define OK(...) CHECK((__VA_ARGS__) == cudaSuccess)
#define FAILS(call, error) (CHECK((call) == (error)), cudaGetLastError())

__global__ void plain() {}
__global__ void tiled(int *out) {
    __shared__ int tile[3000];
    tile[threadIdx.x] = 1;
    __syncthreads();
    *out = tile[*out];
}

void occupancy(const void *kernel, const cudaDeviceProp &device) {
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, kernel));
    int opt_in = device.sharedMemPerBlockOptin - attributes.sharedSizeBytes;
    FAILS(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, opt_in + 1), cudaErrorInvalidValue);
    for (int limit : {attributes.maxDynamicSharedSizeBytes, opt_in})
        for (int carveout : {-1, 0, 30, 100}) {
            OK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, limit));
            OK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carveout));
            OK(cudaFuncGetAttributes(&attributes, kernel));
            CHECK(attributes.maxDynamicSharedSizeBytes == limit && attributes.preferredShmemCarveout == carveout);
            cudaOccDeviceProp gpu(device);
            cudaOccFuncAttributes function(attributes);
            cudaOccDeviceState state;
            state.carveoutConfig = carveout;
            for (int threads : {1, 32, 33, 96, 256, 700, 1024, 1025})
                for (int shared : {0, 1, 3000, 20000, 48 << 10, 60000, limit, limit + 1}) {
                    int blocks = -1;
                    cudaOccResult judged;
                    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared));
                    CHECK(!cudaOccMaxActiveBlocksPerMultiprocessor(&judged, &gpu, &function, &state, threads, shared));
                    CHECK(blocks == judged.activeBlocksPerMultiprocessor);
                }
            for (int blocks : {1, 2, 3}) {
                size_t bytes = 1, judged;
                bool fits = !cudaOccAvailableDynamicSMemPerBlock(&judged, &gpu, &function, &state, blocks, 64);
                CHECK(fits == !cudaOccupancyAvailableDynamicSMemPerBlock(&bytes, kernel, blocks, 64));
                // With no carveout the calculator's subtraction can wrap, and in CUDA 12 it omits reserved memory.
                CHECK(!fits || carveout == 0 || CUDART_VERSION < 13000 || bytes == judged);
                cudaGetLastError();
            }
        }
}

void boxes() {
    std::vector<char> in(5 * 4 * 3), out(2 * 2 * 2);
    for (size_t i = 0; i < in.size(); i++)
        in[i] = i;
    cudaPitchedPtr box;
    OK(cudaMalloc3D(&box, {5, 4, 3}));
    cudaMemcpy3DParms up{}, down{};
    up.srcPtr = {in.data(), 5, 5, 4}, up.dstPtr = box, up.extent = {5, 4, 3}, up.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3D(&up));
    OK(cudaMemset2D((char *)box.ptr + 4 + 10 * box.pitch, box.pitch, 99, 1, 2));
    down.srcPtr = box, down.srcPos = {3, 1, 1}, down.dstPtr = {out.data(), 2, 2, 2}, down.extent = {2, 2, 2};
    down.kind = cudaMemcpyDefault;
    OK(cudaMemcpy3DAsync(&down));
    OK(cudaDeviceSynchronize());
    CHECK(out == std::vector<char>{28, 29, 33, 34, 48, 49, 53, 99});
    OK(cudaMemset3D(box, 7, {5, 4, 3}));
    OK(cudaMemcpy2D(out.data(), 4, box.ptr, box.pitch, 1, 2, cudaMemcpyDeviceToHost));
    CHECK(out == std::vector<char>{7, 29, 33, 34, 7, 49, 53, 99});
    FAILS(cudaMemcpy2D(in.data(), 1, box.ptr, box.pitch, 1, 13, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    FAILS(cudaMemcpy(in.data(), box.ptr, 4, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
    OK(cudaFree(box.ptr));
}

void advice() {
    char *managed;
    int value = -1, devices[3];
    OK(cudaMallocManaged(&managed, 3 << 12));
#if CUDART_VERSION >= 13000
    cudaMemLocation second{cudaMemLocationTypeDevice, {1}};
    OK(cudaMemPrefetchAsync(managed, 3 << 12, second, 0));
#else
    int second = 1;
    OK(cudaMemPrefetchAsync(managed, 3 << 12, second));
#endif
    OK(cudaMemAdvise(managed + 4096, 1, cudaMemAdviseSetReadMostly, second));
    OK(cudaMemAdvise(managed, 3 << 12, cudaMemAdviseSetAccessedBy, second));
    for (size_t bytes : {4096, 4097}) {
        OK(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeReadMostly, managed + 4096, bytes));
        CHECK(value == (bytes == 4096));
    }
    OK(cudaMemRangeGetAttribute(&value, 4, cudaMemRangeAttributeLastPrefetchLocation, managed, 3 << 12));
    OK(cudaMemRangeGetAttribute(devices, 12, cudaMemRangeAttributeAccessedBy, managed, 3 << 12));
    CHECK(value == 1 && devices[0] == 1 && devices[1] == cudaInvalidDeviceId);
    FAILS(cudaMemAdvise(&value, 4, cudaMemAdviseSetReadMostly, second), cudaErrorInvalidValue);
    OK(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
    OK(cudaFree(managed));
}

void streams_and_pools() {
    cudaStream_t stream;
    cudaMemPool_t pool;
    cudaStreamCaptureStatus capture;
    int least, greatest, priority;
    OK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, greatest - 1));
    OK(cudaStreamGetPriority(stream, &priority));
    OK(cudaStreamIsCapturing(stream, &capture));
    CHECK(priority == greatest && greatest < least && capture == cudaStreamCaptureStatusNone);

    // Together these are more than the device has.
    static std::vector<int> order;
    for (int round = 0; round < 3; round++) {
        void *big;
        OK(cudaMallocAsync(&big, 600 << 20, stream));
        OK(cudaLaunchHostFunc(stream, [](void *) { order.push_back(1); }, nullptr));
        OK(cudaStreamAddCallback(stream, [](cudaStream_t, cudaError_t error, void *) { order.push_back(error); }, 0, 0));
        OK(cudaFreeAsync(big, stream));
    }
    OK(cudaStreamSynchronize(stream));
    CHECK(order == std::vector<int>{1, 0, 1, 0, 1, 0});
    unsigned long long now, high;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &now));
    OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &high));
    CHECK(now == 0 && high == 600 << 20);

    cudaLaunchAttribute hint{};
    hint.id = cudaLaunchAttributePriority;
    cudaLaunchConfig_t config{2, 64, 0, stream, &hint, 1};
    OK(cudaLaunchKernelEx(&config, plain));
    OK(cudaStreamDestroy(stream));
    FAILS(cudaStreamQuery(stream), cudaErrorInvalidResourceHandle);
    OK(cudaDeviceSynchronize());
}

void two_devices() {
    int *cells[2], value = 5, found = -1;
    char id[16];
    cudaPointerAttributes attributes;
    for (int device : {0, 1}) {
        OK(cudaSetDevice(device));
        OK(cudaMalloc(&cells[device], 600 << 20));
        plain<<<1, 1>>>();
        OK(cudaGetLastError());
    }
    OK(cudaMemcpy(cells[1], &value, 4, cudaMemcpyHostToDevice));
    OK(cudaMemcpyPeer(cells[0], 0, cells[1], 1, 4));
    OK(cudaPointerGetAttributes(&attributes, cells[1] + 1));
    CHECK(attributes.type == cudaMemoryTypeDevice && attributes.device == 1 && !attributes.hostPointer);
    OK(cudaDeviceGetPCIBusId(id, sizeof id, 1));
    OK(cudaDeviceGetByPCIBusId(&found, id));
    CHECK(found == 1);

    // A reset frees one device's memory and leaves the other's.
    OK(cudaDeviceReset());
    OK(cudaMalloc(&cells[1], 600 << 20));
    plain<<<1, 1>>>();
    OK(cudaGetLastError());
    OK(cudaMemcpy(&found, cells[0], 4, cudaMemcpyDeviceToHost));
    CHECK(found == 5);
}

int main() {
    cudaDeviceProp device;
    OK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync | cudaDeviceMapHost));
    OK(cudaGetDeviceProperties(&device, 0));
    CHECK(device.totalGlobalMem == 1 << 30 && device.managedMemory && device.memoryPoolsSupported);
    // The calculator knows no GPU newer than its toolkit.
    if (device.major < 10 || CUDART_VERSION >= 12080) {
        occupancy((const void *)plain, device);
        occupancy((const void *)tiled, device);
    }
    boxes();
    advice();
    streams_and_pools();
    two_devices();
    if (!failures)
        puts("passed");
}
