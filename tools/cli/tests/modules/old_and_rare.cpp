// The launch calls from before CUDA 4, graphics on a headless GPU, the error log and core dump settings.
#include "host.h"

const char PTX[] = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .entry count(.param .u64 out, .param .u32 whole, .param .f32 real)
{
    .reg .b32 a, b;
    .reg .b64 p;
    ld.param.u64 p, [out];
    ld.param.u32 a, [whole];
    ld.param.f32 b, [real];
    cvt.rzi.u32.f32 b, b;
    add.u32 a, a, b;
    mov.u32 b, %dynamic_smem_size;
    add.u32 a, a, b;
    red.add.u32 [p], a;
}
)";

void staged_launches() {
    CUmodule module;
    CUfunction count;
    CUdeviceptr cell;
    CUstream stream;
    unsigned sum;
    OK(cuModuleLoadData(&module, PTX));
    OK(cuModuleGetFunction(&count, module, "count"));
    OK(cuStreamCreate(&stream, 0));
    OK(cuMemAlloc(&cell, 4));
    OK(cuMemsetD32(cell, 0, 1));
    OK(cuParamSetf(count, 12, 20.5f));
    OK(cuParamSetv(count, 0, &cell, 8));
    OK(cuParamSeti(count, 8, 3));
    OK(cuParamSetSize(count, 16));
    EQUAL(cuLaunch(count), CUDA_ERROR_INVALID_VALUE);
    OK(cuFuncSetBlockShape(count, 2, 3, 5));
    OK(cuFuncSetSharedSize(count, 400));
    OK(cuLaunch(count));
    OK(cuLaunchGrid(count, 2, 5));
    OK(cuLaunchGridAsync(count, 100, 1, stream));
    OK(cuMemcpyDtoH(&sum, cell, 4));
    EQUAL(sum, 111 * 30 * 423);
    EQUAL(cuLaunchGrid(count, -1, 1), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuParamSeti(count, -4, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuParamSeti(count, 1 << 30, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuParamSetSize(count, 12));
    EQUAL(cuLaunch(count), CUDA_ERROR_INVALID_VALUE);
    OK(cuModuleUnload(module));
    EQUAL(cuLaunch(count), CUDA_ERROR_INVALID_HANDLE);
}

void error_log(const char *path) {
    std::string heard;
    CUlogsCallbackHandle callback;
    CUlogIterator place;
    auto listen = [](void *data, CUlogLevel, char *text, size_t length) { ((std::string *)data)->append(text, length); };
    OK(cuLogsRegisterCallback(listen, &heard, &callback));
    OK(cuLogsCurrent(&place, 0));
    EQUAL(cuGraphicsUnregisterResource(nullptr), CUDA_ERROR_INVALID_HANDLE);
    CHECK(heard.find("has no graphics resources") != heard.npos);
    OK(cuLogsUnregisterCallback(callback));
    EQUAL(cuLogsUnregisterCallback(callback), CUDA_ERROR_INVALID_VALUE);
    OK(cuLogsDumpToFile(&place, path, 0));
    CHECK(contents(path).find("cuGraphicsUnregisterResource") == 0);
    heard.clear();
    EQUAL(cuInit(1), CUDA_ERROR_INVALID_VALUE);
    OK(cuLogsDumpToFile(&place, path, 0));
    CHECK(heard.empty() && contents(path) == "cuInit returned CUDA_ERROR_INVALID_VALUE\n");
    char text[64] = {};
    size_t size = sizeof text;
    cuInit(1);
    OK(cuLogsDumpToMemory(&place, text, &size, 0));
    CHECK(std::string(text, size) == "cuInit returned CUDA_ERROR_INVALID_VALUE\n");
    for (int i = 0; i < 101; i++)
        cuInit(1);
    OK(cuLogsDumpToFile(&place, path, 0));
    CHECK(contents(path).find("dropped") != heard.npos);
}

void core_dumps() {
    bool on = true;
    char path[1024] = "dump";
    size_t size = 1;
    EQUAL(cuCoredumpSetAttribute(CU_COREDUMP_ENABLE_ON_EXCEPTION, &on, &size), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuCoredumpGetAttribute(CU_COREDUMP_ENABLE_ON_EXCEPTION, &on, &size));
    CHECK(!on);
    OK(cuCoredumpSetAttributeGlobal(CU_COREDUMP_FILE, path, &(size = 5)));
    OK(cuCoredumpGetAttributeGlobal(CU_COREDUMP_PIPE, path, &(size = sizeof path)));
    CHECK(!strncmp(path, "corepipe.cuda.", 14));
    OK(cuCoredumpGetAttribute(CU_COREDUMP_FILE, path, &size));
    CHECK(!strcmp(path, "dump"));
    EQUAL(cuCoredumpGetAttribute(CU_COREDUMP_FILE, path, &(size = 2)), CUDA_ERROR_INVALID_VALUE);
}

int main(int, char **arguments) {
    EQUAL(cuGraphicsUnregisterResource(nullptr), CUDA_ERROR_NOT_INITIALIZED);
    start();
    staged_launches();
    error_log(arguments[1]);
    core_dumps();
    puts("passed");
}
