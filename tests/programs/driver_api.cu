// A program that links with the driver and uses no runtime.
//@ links-driver
//@ variants: default
//@ stderr:
//@ run: all
//@ run: refused
//@ has-bug
//@ stderr: a launch of scale is refused
#include "check.h"
#include <cuda.h>
#include <string>

const char PTX[] = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .global .u32 offset = 5;
.visible .entry scale(.param .u8 factor, .param .u64 cells)
{
    .reg .b32 %r<5>;
    .reg .b64 %rd<2>;
    ld.param.u8 %r0, [factor];
    ld.param.u64 %rd0, [cells];
    mov.u32 %r1, %tid.x;
    mad.wide.u32 %rd1, %r1, 4, %rd0;
    ld.u32 %r2, [%rd1];
    ld.global.u32 %r3, [offset];
    mad.lo.u32 %r4, %r2, %r0, %r3;
    st.u32 [%rd1], %r4;
    ret;
}
)";

// Fills 64 cells with 10, runs `scale` by 3 on them, and returns the last.
u32 scaled(CUfunction function, CUstream stream = nullptr) {
    CUdeviceptr cells;
    u8 factor = 3;
    void *arguments[] = {&factor, &cells};
    u32 last = 0;
    CUDA(cuMemAlloc(&cells, 64 * sizeof last));
    CUDA(cuMemsetD32Async(cells, 10, 64, stream));
    CUDA(cuLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, stream, arguments, nullptr));
    CUDA(cuStreamSynchronize(stream));
    CUDA(cuMemcpyDtoH(&last, cells + 63 * sizeof last, sizeof last));
    CUDA(cuMemFree(cells));
    return last;
}

void modules(bool tries_refusals) {
    CUmodule first, second;
    CUfunction function, twin, missing;
    CUDA(cuModuleLoadData(&first, PTX));
    CUDA(cuModuleLoadDataEx(&second, PTX, 0, nullptr, nullptr));
    CUDA(cuModuleGetFunction(&function, first, "scale"));
    CUDA(cuModuleGetFunction(&twin, second, "scale"));
    CHECK_EQ(cuModuleGetFunction(&missing, first, "absent"), CUDA_ERROR_NOT_FOUND);
    CHECK_EQ(scaled(function), 35);

    // Each module has its own variables.
    CUdeviceptr offset;
    size_t size;
    u32 value = 100;
    CUDA(cuModuleGetGlobal(&offset, &size, first, "offset"));
    CHECK_EQ(size, 4);
    CUDA(cuMemcpyHtoD(offset, &value, sizeof value));
    // The copy may only have been staged, and a non-blocking stream would not wait for it.
    CUDA(cuCtxSynchronize());
    CUstream stream;
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK_EQ(scaled(function, stream), 130);
    CHECK_EQ(scaled(twin, stream), 35);
    CUDA(cuStreamDestroy(stream));

    u8 factor = 1;
    void *arguments[] = {&factor, &offset};
    if (tries_refusals) {
        CHECK_EQ(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, nullptr, arguments, nullptr), CUDA_ERROR_INVALID_VALUE);
        CHECK_EQ(cuLaunchKernel(function, 0, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr), CUDA_ERROR_INVALID_VALUE);
    }
    CUDA(cuModuleUnload(first));
    CHECK_EQ(scaled(twin), 35);

    // A failed load spoils nothing.
    std::string broken = PTX;
    broken.replace(broken.find("%tid.x;"), 7, "%tid.x]");
    CHECK_EQ(cuModuleLoadData(&first, broken.c_str()), CUDA_ERROR_INVALID_PTX);
    CHECK_EQ(cuModuleLoad(&first, "no such file.ptx"), CUDA_ERROR_FILE_NOT_FOUND);
    CHECK_EQ(scaled(twin), 35);
}

void libraries() {
    CUlibrary library;
    CUkernel kernel;
    CUfunction function;
    CUDA(cuLibraryLoadData(&library, PTX, nullptr, nullptr, 0, nullptr, nullptr, 0));
    CUDA(cuLibraryGetKernel(&kernel, library, "scale"));
    CUDA(cuKernelGetFunction(&function, kernel));
    CHECK_EQ(scaled(function), 35);
    CHECK_EQ(scaled((CUfunction)kernel), 35);
    CUDA(cuLibraryUnload(library));
}

int main(int, char **arguments) {
    int count = 0;
    CHECK_EQ(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    CUDA(cuInit(0));
    CUdevice device;
    char name[100] = "";
    CUDA(cuDeviceGet(&device, 0));
    CUDA(cuDeviceGetName(name, sizeof name, device));
    CHECK(name[0] != 0);
    CUdeviceptr pointer;
    CHECK_EQ(cuMemAlloc(&pointer, 4), CUDA_ERROR_INVALID_CONTEXT);

    const char *text = nullptr;
    CUDA(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &text));
    CHECK(strcmp(text, "CUDA_ERROR_ILLEGAL_ADDRESS") == 0);
    CUDA(cuGetErrorString(CUDA_ERROR_OUT_OF_MEMORY, &text));
    CHECK(strstr(text, "memory"));
    CHECK_EQ(cuGetErrorName(CUresult(998), &text), CUDA_ERROR_INVALID_VALUE);

    // cuCtxCreate's signature depends on the toolkit, so this asks for one by version.
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    CUDA(cuGetProcAddress("cuCtxCreate", (void **)&create, 3020, 0, nullptr));
    CUcontext own, primary, current;
    CUDA(create(&own, 0, device));
    modules(!strcmp(arguments[1], "refused"));

    CUDA(cuDevicePrimaryCtxRetain(&primary, device));
    CUDA(cuCtxPushCurrent(primary));
    libraries();
    CUDA(cuCtxPopCurrent(&current));
    CHECK(current == primary && primary != own);
    CUDA(cuCtxGetCurrent(&current));
    CHECK(current == own);
    CUDA(cuCtxDestroy(own));
    CUDA(cuDevicePrimaryCtxRelease(device));
    return finish();
}
