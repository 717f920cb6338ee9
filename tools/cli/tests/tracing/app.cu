// The program of tracing.rs and replay.rs. Each argument names a part to run.
#include "../../../../include/cuda_sim.h"
#include <cooperative_groups.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <string>

// The pinned toolkit lacks their header.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

template <class T> T *allocate(size_t count) {
    T *pointer;
    cudaMalloc(&pointer, count * sizeof(T));
    cudaMemset(pointer, 0, count * sizeof(T));
    return pointer;
}

extern "C" __global__ void strided(float *out, const float *in, int stride, int shift) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = in[i * stride + shift]; // </script><b id="loud">load</b>
    out[i] = value;
}

extern "C" __global__ void banked(float *out, int stride) {
    __shared__ float words[1024];
    words[threadIdx.x * stride] = 1; // bank
    __syncthreads();
    out[threadIdx.x] = words[0];
}

// paper.ptx replaces it.
extern "C" __global__ void paper(float *) {}

// Warps diverge in loops that outlast a time slice, and gather.
extern "C" __global__ void wander(unsigned *out, const unsigned *in, int rounds) {
    unsigned i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x, state = i;
    for (int round = 0; round < rounds + i % 5; round++) {
        state = state * 1664525 + 1013904223;
        if (state >> 30 == 1)
            state += in[state >> 8 & 4095];
    }
    __syncthreads();
    out[i] = state;
}

struct Shape {
    __device__ virtual int area() const = 0;
};
struct Square : Shape {
    int side = 3;
    __device__ int area() const override { return side * side; }
};
struct Node {
    Node *next;
    int value;
};
__device__ int calls;
// A variable whose initialiser brings in another, with a pointer that no scan finds.
__device__ struct __attribute__((packed)) {
    char tag;
    int *pointer;
} counter = {0, &calls};
__constant__ int factor;

extern "C" __global__ void build(Square *square, Shape **shape) { *shape = new (square) Square; }

// Its results depend on pointers inside buffers, on variables, and on what earlier launches left.
extern "C" __global__ void chase(Node *node, Node **last, int *sum) {
    for (; node; node = node->next)
        *sum += node->value * factor, *last = node;
    *sum += ++calls;
}

// It reaches memory that no pointer leads to.
extern "C" __global__ void measure(Shape **shape, size_t hidden) { *(int *)~hidden = (*shape)->area() + *counter.pointer; }

extern "C" __global__ void together(int *out) {
    extern __shared__ int room[];
    room[15000] = blockIdx.x;
    out[blockIdx.x] = room[15000];
    cooperative_groups::this_grid().sync();
    out[gridDim.x + blockIdx.x] = out[gridDim.x - 1 - blockIdx.x];
}

extern "C" __global__ void sample(float *out, cudaTextureObject_t texture) {
    if (texture)
        *out = tex1Dfetch<float>(texture, 0);
}

int main(int count, char **arguments) {
    // Other drivers would give the same addresses to the same allocations, which would hide a failure to relocate.
    allocate<char>(12345);
    float *in = allocate<float>(8192), *out = allocate<float>(8192);
    auto copy = [&](cudaStream_t stream = nullptr) { strided<<<1, 32, 0, stream>>>(out, in, 1, 0); };
    for (int index = 1; index < count; index++) {
        std::string part = arguments[index];
        if (part == "patterns") {
            for (int stride : {1, 2, 32, 0})
                strided<<<4, 64>>>(out, in, stride, 0);
            strided<<<4, 64>>>(out, in, 1, 1);
            for (int stride : {1, 2, 32, 31, 0})
                banked<<<1, 32>>>(out, stride);
        } else if (part == "paper") {
            paper<<<2, 40>>>(out);
        } else if (part == "wander") {
            wander<<<dim3(3, 2), 100>>>((unsigned *)out, (unsigned *)in, atoi(arguments[++index]));
        } else if (part == "wide") {
            wander<<<atoi(arguments[++index]), 128>>>(allocate<unsigned>(1 << 22), (unsigned *)in, 40);
        } else if (part == "copy") {
            copy();
        } else if (part == "streams") {
            cudaStream_t first, second;
            cudaEvent_t event;
            cudaStreamCreate(&first);
            cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
            cudaEventCreate(&event);
            copy(first);
            copy(second);
            cudaEventRecord(event, first);
            cudaDeviceSynchronize();
            cudaStreamWaitEvent(second, event);
            copy(second);
            copy();
        } else if (part == "start") {
            cuda_sim_trace_start();
        } else if (part == "stop") {
            cuda_sim_trace_stop();
        } else if (part == "profile") {
            cudaProfilerStart();
        } else if (part == "unprofile") {
            cudaProfilerStop();
        } else if (part == "push") {
            cuda_sim_range_push(arguments[++index]);
        } else if (part == "pop") {
            cuda_sim_range_pop();
        } else if (part == "kill") {
            cudaDeviceSynchronize();
            raise(SIGKILL);
        } else if (part == "pointers") {
            Node *list = nullptr, **last = allocate<Node *>(1);
            for (int value : {1, 20, 300}) {
                Node node{list, value};
                cudaMemcpy(list = allocate<Node>(2) + 1, &node, sizeof node, cudaMemcpyHostToDevice);
            }
            int two = 2, *sum;
            cudaMallocManaged(&sum, sizeof *sum);
            cudaMemcpyToSymbol(factor, &two, sizeof two);
            chase<<<1, 1>>>(list, last, sum);
            chase<<<1, 1>>>(list, last, sum);
            Shape **shape = allocate<Shape *>(1);
            build<<<1, 1>>>(allocate<Square>(1), shape);
            measure<<<1, 1>>>(shape, ~size_t(allocate<int>(1)));
            cudaDeviceSynchronize();
            printf("%d\n", *sum);
        } else if (part == "together") {
            void *parameters[] = {&out};
            cudaFuncSetAttribute(together, cudaFuncAttributeMaxDynamicSharedMemorySize, 61440);
            cudaLaunchCooperativeKernel((void *)together, 3, 1, parameters, 61440);
        } else if (part == "overrun") {
            strided<<<1, 32>>>(allocate<float>(31), in, 1, 0);
        } else if (part == "fault") {
            strided<<<1, 32>>>(nullptr, in, 1, 0);
        } else if (part == "texture") {
            sample<<<1, 1>>>(out, 0);
        } else {
            return 3;
        }
    }
    unsigned first = 0;
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    printf("%u\n", first);
}
