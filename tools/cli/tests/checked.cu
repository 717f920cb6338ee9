// Does what its arguments say, in order: `clean`, `overrun`, `order`, `crash`, `quit` or `fail`.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

__global__ void number(int *x, int split) {
    if (threadIdx.x < split) // branch <&>
        x[threadIdx.x] = 1; // low
    else
        atomicAdd(x, 2); // high
}

__global__ void overrun(int *x) {
    x[threadIdx.x] = 3; // overrun "<&>" ]]> {0}
}

__global__ void take_ticket(int *x) {
    if (threadIdx.x % 32 == 0)
        x[1 + atomicAdd(x, 1)] = blockIdx.x * 4 + threadIdx.x / 32;
}

int main(int count, char **arguments) {
    int *x, tickets[17];
    cudaMalloc(&x, sizeof tickets);
    for (int i = 1; i < count; i++) {
        auto is = [&](const char *name) { return !strcmp(arguments[i], name); };
        cudaMemset(x, 0, sizeof tickets);
        if (is("clean"))
            number<<<1, 5>>>(x, 5);
        if (is("overrun"))
            overrun<<<1, 20>>>(x);
        if (is("order")) {
            take_ticket<<<4, 128>>>(x);
            cudaMemcpy(tickets, x, sizeof tickets, cudaMemcpyDeviceToHost);
            for (int ticket = 1; ticket < 17; ticket++)
                printf("%d ", tickets[ticket]);
        }
        cudaDeviceSynchronize();
        if (is("crash"))
            abort();
        if (is("quit"))
            _exit(0);
        if (is("fail"))
            return 3;
    }
    cudaFree(x);
}
