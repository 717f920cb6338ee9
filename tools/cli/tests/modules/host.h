// What the Driver API programs here share. They need no nvcc.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <fstream>
#include <sstream>
#include <string>

inline void require_equal(long long got, long long wanted, const char *what, int line) {
    if (got != wanted) {
        fprintf(stderr, "line %d: %s is %lld; expected %lld\n", line, what, got, wanted);
        exit(1);
    }
}

#define EQUAL(got, wanted) require_equal((long long)(got), (long long)(wanted), #got, __LINE__)
#define CHECK(...) EQUAL(bool(__VA_ARGS__), true)
#define OK(...) EQUAL((__VA_ARGS__), 0)

inline void start() {
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
}

inline std::string contents(const std::string &path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

// What one thread of a kernel stores through its only parameter.
inline int result_of(CUfunction kernel) {
    CUdeviceptr cell;
    int result;
    void *arguments[] = {&cell};
    OK(cuMemAlloc(&cell, 4));
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments, 0));
    OK(cuMemcpyDtoH(&result, cell, 4));
    return result;
}

inline int result_of(const void *image, const char *name) {
    CUmodule module;
    CUfunction kernel;
    OK(cuModuleLoadData(&module, image));
    OK(cuModuleGetFunction(&kernel, module, name));
    return result_of(kernel);
}
