// cuLink* and the JIT options. The arguments are the folder of callee.* and the path of libcudadevrt.a.
#include "host.h"

#define HEAD ".version 7.0\n.target sm_52\n.address_size 64\n"
const std::string CALLER = HEAD R"(
.extern .func (.param .b32 y) scale(.param .b32 x);
.extern .func never_called();
.visible .entry answer(.param .u64 out)
{
    .reg .b32 r;
    .reg .b64 p;
    .param .b32 x, y;
    st.param.b32 [x], 7;
    call (y), scale, (x);
    ld.param.b32 r, [y];
    ld.param.u64 p, [out];
    st.u32 [p], r;
}
)";

CUresult add(CUlinkState link, CUjitInputType type, std::string data, const char *name = nullptr) {
    return cuLinkAddData(link, type, data.data(), data.size(), name, 0, 0, 0);
}

void each_kind_of_input(const std::string &folder, const char *device_runtime) {
    std::pair<CUjitInputType, const char *> inputs[] = {{CU_JIT_INPUT_PTX, "ptx"}, {CU_JIT_INPUT_CUBIN, "cubin"},
        {CU_JIT_INPUT_FATBINARY, "fatbin"}, {CU_JIT_INPUT_OBJECT, "o"}, {CU_JIT_INPUT_LIBRARY, "a"}};
    for (auto [type, extension] : inputs)
        for (bool from_file : {false, true}) {
            std::string path = folder + "/callee." + extension, saved = folder + "/linked.cubin";
            CUlinkState link;
            void *cubin;
            size_t size;
            OK(cuLinkCreate(0, 0, 0, &link));
            OK(add(link, CU_JIT_INPUT_PTX, CALLER));
            OK(from_file ? cuLinkAddFile(link, type, path.c_str(), 0, 0, 0) : add(link, type, contents(path)));
            OK(cuLinkAddFile(link, CU_JIT_INPUT_LIBRARY, device_runtime, 0, 0, 0));
            OK(cuLinkComplete(link, &cubin, &size));
            EQUAL(result_of(cubin, "answer"), 42);
            std::ofstream(saved).write((char *)cubin, size);
            OK(cuLinkDestroy(link));
            EQUAL(cuLinkDestroy(link), CUDA_ERROR_INVALID_HANDLE);

            CUlibrary library;
            CUkernel kernel;
            unsigned count;
            OK(from_file ? cuLibraryLoadFromFile(&library, saved.c_str(), 0, 0, 0, 0, 0, 0)
                         : cuLibraryLoadData(&library, contents(saved).data(), 0, 0, 0, 0, 0, 0));
            OK(cuLibraryGetKernelCount(&count, library));
            EQUAL(count, 1);
            OK(cuLibraryEnumerateKernels(&kernel, 1, library));
            EQUAL(result_of((CUfunction)kernel), 42);
            EQUAL(cuLibraryGetUnifiedFunction(&cubin, library, "scale"), CUDA_ERROR_NOT_FOUND);
        }
}

void logs_and_errors(const std::string &folder) {
    char info[200], errors[2000];
    CUjit_option options[] = {CU_JIT_WALL_TIME, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
        CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, CU_JIT_LOG_VERBOSE};
    void *values[] = {0, info, (void *)sizeof info, errors, (void *)sizeof errors, (void *)1}, *cubin;
    CUlinkState link;
    OK(cuLinkCreate(6, options, values, &link));
    OK(add(link, CU_JIT_INPUT_PTX, CALLER));
    EQUAL(strlen(errors), 0);
    EQUAL(cuLinkComplete(link, &cubin, 0), CUDA_ERROR_INVALID_PTX);
    EQUAL(add(link, CU_JIT_INPUT_PTX, HEAD "junk", "bad.ptx"), CUDA_ERROR_INVALID_PTX);
    CHECK(strstr(errors, "`scale`") && strstr(errors, "bad.ptx") && !strstr(errors, "never_called"));
    EQUAL(values[4], strlen(errors));
    EQUAL(add(link, CU_JIT_INPUT_CUBIN, CALLER), CUDA_ERROR_INVALID_IMAGE);
    EQUAL(add(link, CU_JIT_INPUT_LIBRARY, contents(folder + "/callee.a").substr(0, 900)), CUDA_ERROR_INVALID_IMAGE);
    EQUAL(add(link, CU_JIT_INPUT_PTX, ".version 8.0\n.target sm_90a\n"), CUDA_ERROR_NO_BINARY_FOR_GPU);
    EQUAL(add(link, CU_JIT_NUM_INPUT_TYPES, CALLER), CUDA_ERROR_INVALID_VALUE);
    EQUAL(add(link, CU_JIT_INPUT_PTX, ""), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuLinkAddFile(link, CU_JIT_INPUT_PTX, "missing", 0, 0, 0), CUDA_ERROR_FILE_NOT_FOUND);
    std::string callee = folder + "/callee.ptx";
    EQUAL(cuLinkAddFile(link, CU_JIT_INPUT_PTX, callee.c_str(), 1, options, values), CUDA_ERROR_INVALID_VALUE);

    // None of the failures left anything behind.
    OK(cuLinkAddFile(link, CU_JIT_INPUT_PTX, callee.c_str(), 0, 0, 0));
    OK(cuLinkComplete(link, &cubin, 0));
    EQUAL(result_of(cubin, "answer"), 42);
    float milliseconds;
    memcpy(&milliseconds, values, 4);
    CHECK(milliseconds > 0 && strstr(info, "answer"));
    OK(cuLinkAddFile(link, CU_JIT_INPUT_PTX, callee.c_str(), 0, 0, 0));
    EQUAL(cuLinkComplete(link, &cubin, 0), CUDA_ERROR_INVALID_PTX);
    CHECK(strstr(errors, "defined twice"));

    CUmodule module;
    values[4] = (void *)5;
    memset(errors, 'x', 6);
    EQUAL(cuModuleLoadDataEx(&module, HEAD "junk", 6, options, values), CUDA_ERROR_INVALID_PTX);
    CHECK(strlen(errors) == 4 && errors[5] == 'x');
    CUjit_option clash[] = {CU_JIT_TARGET, CU_JIT_THREADS_PER_BLOCK};
    void *numbers[] = {(void *)CU_TARGET_COMPUTE_80, (void *)64};
    EQUAL(cuLinkCreate(2, clash, numbers, &link), CUDA_ERROR_INVALID_VALUE);
}

void limits() {
    const char *text = HEAD ".entry free_one { ret; }\n.entry own(.param .u8 a[2]) .maxntid 256 .maxnreg 40 { ret; }";
    CUjit_option options[] = {CU_JIT_MAX_THREADS_PER_BLOCK, CU_JIT_MAX_REGISTERS, CU_JIT_OVERRIDE_DIRECTIVE_VALUES};
    for (size_t overrides : {0, 1}) {
        void *values[] = {(void *)96, (void *)24, (void *)overrides};
        CUmodule module;
        OK(cuModuleLoadDataEx(&module, text, 3, options, values));
        for (bool has_own : {false, true}) {
            CUfunction kernel;
            int threads, registers;
            OK(cuModuleGetFunction(&kernel, module, has_own ? "own" : "free_one"));
            OK(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel));
            OK(cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, kernel));
            EQUAL(threads, has_own && !overrides ? 256 : 96);
            CHECK(registers <= (has_own && !overrides ? 40 : 24));
        }
    }
}

int main(int, char **arguments) {
    start();
    each_kind_of_input(arguments[1], arguments[2]);
    logs_and_errors(arguments[1]);
    limits();
    puts("passed");
}
