// A race between two accesses in a file of Kokkos's, or with an argument, between one there and one of the user's.
__device__ void functor(int *cell) { *cell = -1; }
__global__ void race(int *cell, bool calls_functor);

int main(int count, char **) {
    int *cell;
    cudaMalloc(&cell, sizeof(int));
    race<<<1, 33>>>(cell, count > 1);
    return cudaDeviceSynchronize();
}

#line 1 "/library/Kokkos_Cuda_ReduceScan.hpp"
__global__ void race(int *cell, bool calls_functor) {
    if (calls_functor && threadIdx.x == 0)
        functor(cell);
    else if (threadIdx.x % 32 == 0)
        *cell = threadIdx.x;
}
