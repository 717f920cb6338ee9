__device__ int factor = 6;
extern "C" __device__ int scale(int x) { return x * factor; }
