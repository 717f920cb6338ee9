// Stands for a prebuilt library, by the name of its file. It has a race of its own, and writes where it is told to.
#include <cstdio>
#include <cstdlib>

__global__ void kernel(int *out) {
    __shared__ int last;
    last = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = last;
}

extern "C" int run(int count, char **arguments) {
    cudaDeviceProp device;
    int *out;
    cudaGetDeviceProperties(&device, 0);
    cudaMalloc(&out, 2 * sizeof *out);
    kernel<<<1, count > 2 ? atoi(arguments[2]) : 2>>>(out);
    printf("%d.%d %d\n", device.major, device.minor, cudaGetLastError());
    return cudaDeviceSynchronize();
}
