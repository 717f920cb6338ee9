// An extension with a kernel of its own, which also calls PyTorch's operators from C++.
#include <ATen/ATen.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

__global__ void square(const float *in, float *out, int count) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count)
        out[index] = in[index] * in[index];
}

at::Tensor sum_of_squares(const at::Tensor &x, int64_t excess, bool has_own_stream) {
    at::Tensor in = (x + 1).contiguous(), out = at::empty_like(in);
    auto stream = has_own_stream ? c10::cuda::getStreamFromPool() : c10::cuda::getCurrentCUDAStream();
    square<<<in.numel() / 64 + 1, 64, 0, stream>>>(in.data_ptr<float>(), out.data_ptr<float>(), in.numel() + excess);
    return out.sum();
}

TORCH_LIBRARY(ours, library) { library.def("sum_of_squares", sum_of_squares); }
