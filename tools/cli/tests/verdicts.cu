// Goes wrong as its arguments say, in order, and then returns 0 as a careless program does.
#include <cassert>
#include <cstdio>
#include <string>
#include <unistd.h>

__global__ void store(int *x) { x[threadIdx.x] = 1; }
__global__ void overrun(int *x) { x[threadIdx.x] = 2; }
__global__ void insist(int *x) { assert(!x); }
__global__ void stop() { asm volatile("trap;"); }
__global__ void deadlock() { asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 32)); }
__device__ __noinline__ int descend(int n) { return n ? 3 * descend(n + 1) ^ n : 0; }
__global__ void recurse(int *x) { *x = descend(1); }
__global__ void endless(volatile int *x) {
    while (*x >= 0) {
    }
}
// It outlasts the wait at exit, and only then has its bug.
__global__ void late(volatile int *x) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        __nanosleep(1000000);
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < 6000000000);
    x[17] = 1;
}

// It takes well over 64 registers, unless it is bounded.
__device__ __forceinline__ void juggle(float *x, int steps) {
    float v[96];
#pragma unroll
    for (int i = 0; i < 96; i++)
        v[i] = x[i + threadIdx.x];
    for (int step = 0; step < steps; step++)
#pragma unroll
        for (int i = 0; i < 96; i++)
            v[i] = v[i] * v[(i + 7) % 96] + v[(i + 31) % 96];
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 96; i++)
        sum += v[i];
    x[2048 + threadIdx.x] = sum;
}
extern "C" __global__ void greedy(float *x, int steps) { juggle(x, steps); }
extern "C" __global__ void __launch_bounds__(1024) bounded(float *x, int steps) { juggle(x, steps); }

// Its body is for one architecture alone, as in code that the host chooses by the GPU.
__global__ void for_hopper(int *x) {
#if __CUDA_ARCH__ == 900
    *x = 90;
#endif
}

int main(int count, char **arguments) {
    int *x, value = 0;
    float *many;
    cudaMalloc(&x, 17 * sizeof(int));
    cudaMalloc(&many, 4096 * sizeof(float));
    cudaMemset(x, 0, 17 * sizeof(int));
    cudaMemset(many, 0, 4096 * sizeof(float));
    for (int i = 1; i < count; i++) {
        std::string step = arguments[i];
        if (step == "store")
            store<<<1, 1>>>(x);
        if (step == "illegal")
            store<<<1, 1>>>(nullptr);
        if (step == "misaligned")
            store<<<1, 1>>>((int *)((char *)x + 2));
        if (step == "store-past")
            store<<<1, 18>>>(x);
        if (step == "overrun")
            overrun<<<1, 18>>>(x);
        if (step == "assert")
            insist<<<1, 1>>>(x);
        if (step == "trap")
            stop<<<1, 1>>>();
        if (step == "deadlock")
            deadlock<<<1, 64>>>();
        if (step == "recurse")
            recurse<<<1, 1>>>(x);
        if (step == "tall")
            store<<<dim3(1, 65536), 1>>>(x);
        if (step == "endless")
            endless<<<1, 1>>>(x);
        if (step == "late")
            late<<<1, 1>>>(x);
        if (step == "hopper") {
            for_hopper<<<1, 1>>>(x);
            cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost);
            printf("%d", value);
        }
        if (step == "registers")
            for (auto kernel : {greedy, bounded}) {
                cudaFuncAttributes attributes;
                cudaFuncGetAttributes(&attributes, kernel);
                cudaOccupancyMaxActiveBlocksPerMultiprocessor(&value, kernel, 256, 0);
                kernel<<<1, 1024>>>(many, 2);
                printf("%d %d %d %d\n", attributes.numRegs, attributes.maxThreadsPerBlock, value, cudaGetLastError());
            }
        if (step == "wait")
            printf("%d", cudaDeviceSynchronize());
        if (step == "pause")
            sleep(1);
        if (step == "reset")
            cudaDeviceReset();
        if (step == "quit")
            fflush(stdout), _exit(0);
    }
}
