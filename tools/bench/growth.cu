// For scripts/trace-growth: `growth BLOCKS ROUNDS` runs as many instructions as wanted in the same memory.
#include <cstdlib>

constexpr unsigned WORDS = 1 << 16;

__global__ void sum(unsigned *out, const unsigned *in, unsigned rounds) {
    unsigned total = 0;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; round++)
        total += in[(threadIdx.x + round * round * 32) % WORDS] + 1;
    if (total == rounds && threadIdx.x == 0)
        atomicAdd(out, 1);
}

int main(int, char **arguments) {
    unsigned *words, blocks = atoi(arguments[1]), finished = 0;
    cudaMalloc(&words, 4 * (WORDS + 1));
    cudaMemset(words, 0, 4 * (WORDS + 1));
    sum<<<blocks, 128>>>(words + WORDS, words, atoi(arguments[2]));
    cudaMemcpy(&finished, words + WORDS, 4, cudaMemcpyDeviceToHost);
    return finished != blocks;
}
