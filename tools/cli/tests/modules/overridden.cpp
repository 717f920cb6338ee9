// Sets a variable to 5, and prints the results of two kernels.
#include "host.h"

int main(int, char **arguments) {
    CUmodule module;
    CUdeviceptr base;
    unsigned count;
    start();
    if (cuModuleLoad(&module, arguments[1]) != CUDA_SUCCESS)
        return 0;
    OK(cuModuleGetGlobal(&base, 0, module, "base"));
    OK(cuMemsetD32(base, 5, 1));
    OK(cuModuleGetFunctionCount(&count, module));
    EQUAL(count, 2);
    for (auto name : {"first", "second"}) {
        CUfunction kernel;
        OK(cuModuleGetFunction(&kernel, module, name));
        printf("%d ", result_of(kernel));
    }
}
