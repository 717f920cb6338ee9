// Runs one kernel that is long enough to be compiled, and one that is not.
#include <cstdio>

__global__ void brief(unsigned *out) { *out = 1; }

__global__ void busy(unsigned *out) {
    unsigned value = threadIdx.x;
    for (int i = 0; i < 200000; i++) {
        value = value * value + i;
        if (i == 1 && threadIdx.x == 0 && blockIdx.x == 0)
            printf("started\n");
    }
    out[threadIdx.x] = value;
}

int main() {
    unsigned *out;
    cudaMalloc(&out, 1024);
    brief<<<1, 1>>>(out);
    busy<<<64, 256>>>(out);
    return cudaDeviceSynchronize();
}
