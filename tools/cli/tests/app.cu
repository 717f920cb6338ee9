// Reports the device and one kernel's result. It ignores every error and exits 0, as careless programs do.
// With the argument `idle` it launches nothing, and with `endless` its kernel never ends.
#include <cstdio>
#include <cstring>

__global__ void answer(int *out) { *out = 42; }

__global__ void endless(volatile int *flag) {
    while (*flag == 0) {}
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int count = 0, result = 0, *value = nullptr;
    cudaDeviceProp device{};
    cudaGetDeviceCount(&count);
    cudaGetDeviceProperties(&device, 0);
    cudaMalloc(&value, sizeof(int));
    cudaMemset(value, 0, sizeof(int));
    if (!strcmp(mode, "endless")) {
        endless<<<1, 1>>>(value);
    } else if (strcmp(mode, "idle")) {
        answer<<<1, 1>>>(value);
    }
    cudaMemcpy(&result, value, sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(value);
    printf("%d devices, %d.%d, %zu MiB, answer %d\n", count, device.major, device.minor,
           device.totalGlobalMem >> 20, result);
}
