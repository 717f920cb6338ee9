// `add COUNT LAUNCHES`: adds one vector to another, so many times.
#include "common.h"

__global__ void add(int n, const float *x, float *sum) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        sum[i] += x[i];
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: add COUNT LAUNCHES");
    int n = atoi(argv[1]), launches = atoi(argv[2]);
    std::vector<float> x(n);
    for (int i = 0; i < n; i++)
        x[i] = i % 256;
    float *addend = upload(x), *sum = upload(x);
    for (int i = 0; i < launches; i++)
        add<<<(n + 255) / 256, 256>>>(n, addend, sum);
    require(cudaGetLastError());
    std::vector<float> found = download(sum, n);
    for (int i = 0; i < n; i++)
        require(found[i] == x[i] * (launches + 1), "a sum is wrong");
}
