// One loop of fused multiply-adds, adds and multiplies in each floating-point format. Every kernel has
// the same threads and instructions, so a paired format works on twice as many values.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ float multiply_add(float a, float b, float c) {
    return fmaf(a, b, c);
}

template <class T> __device__ T multiply_add(T a, T b, T c) {
    return __hfma(a, b, c);
}

__device__ __half2 multiply_add(__half2 a, __half2 b, __half2 c) {
    return __hfma2(a, b, c);
}

__device__ __nv_bfloat162 multiply_add(__nv_bfloat162 a, __nv_bfloat162 b, __nv_bfloat162 c) {
    return __hfma2(a, b, c);
}

// Two filters in a row. With a decay below 1, they stay in every format's range.
template <class T> __device__ void filter(int steps, const T *decays, const T *in, T *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    T decay = decays[i], input = in[i], x = input, y = input;
    for (int step = 0; step < steps; step++) {
        x = multiply_add(x, decay, input);
        y = multiply_add(y + x, decay, x * input);
    }
    out[i] = y;
}

#define FILTER(name, T) \
    extern "C" __global__ void name(int steps, const T *decays, const T *in, T *out) { filter(steps, decays, in, out); }

FILTER(filter_f32, float)
FILTER(filter_f16, __half)
FILTER(filter_f16x2, __half2)
FILTER(filter_bf16, __nv_bfloat16)
FILTER(filter_bf16x2, __nv_bfloat162)
