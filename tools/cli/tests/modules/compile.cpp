// Asks NVRTC and nvJitLink for cubins, and runs them. With LINKED it links to the libraries; otherwise it opens the
// two that its arguments name. `loader.cpp` opens it as a plug-in.
#ifndef LINKED
#define NVJITLINK_NO_INLINE
#endif
#include "host.h"
#include <dlfcn.h>
#include <nvJitLink.h>
#include <nvrtc.h>
#include <vector>

void *nvrtc, *nvJitLink;

#ifdef LINKED
#define CALL(library, name, ...) OK(library##name(__VA_ARGS__))
#else
#define CALL(library, name, ...) OK(((decltype(&library##name))dlsym(library, #library #name))(__VA_ARGS__))
#endif

nvrtcProgram compile(const char *source, std::vector<const char *> options) {
    nvrtcProgram program;
    CALL(nvrtc, CreateProgram, &program, source, "answer.cu", 0, 0, 0);
    CALL(nvrtc, CompileProgram, program, options.size(), options.data());
    return program;
}

#define OUTPUT(library, kind, subject)                      \
    [&] {                                                   \
        size_t size;                                        \
        CALL(library, Get##kind##Size, subject, &size);     \
        std::string bytes(size, 0);                         \
        CALL(library, Get##kind, subject, bytes.data());    \
        return bytes;                                       \
    }()

extern "C" int run(int, char **arguments) {
#ifndef LINKED
    CHECK(nvrtc = dlopen(arguments[1], RTLD_NOW));
    CHECK(nvJitLink = dlopen(arguments[2], RTLD_NOW));
#endif
    start();
    nvrtcProgram whole = compile("extern \"C\" __global__ void answer(int *out) { *out = 41; }", {"-arch=sm_120"});
    EQUAL(result_of(OUTPUT(nvrtc, CUBIN, whole).data(), "answer"), 41);

    for (bool lto : {false, true}) {
        const char *options[] = {"-arch=sm_120", "-lto"};
        nvJitLinkHandle link;
        CALL(nvJitLink, Create, &link, 1 + lto, options);
        for (auto source : {"__device__ int times(int x) { return 6 * x; }",
                 "__device__ int times(int); extern \"C\" __global__ void answer(int *out) { *out = times(7); }"}) {
            nvrtcProgram part = compile(source, {"-rdc=true", lto ? "-dlto" : "-arch=compute_80"});
            std::string code = lto ? OUTPUT(nvrtc, LTOIR, part) : OUTPUT(nvrtc, PTX, part);
            auto type = lto ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_PTX;
            CALL(nvJitLink, AddData, link, type, code.data(), code.size(), "part");
        }
        CALL(nvJitLink, Complete, link);
        EQUAL(result_of(OUTPUT(nvJitLink, LinkedCubin, link).data(), "answer"), 42);
    }
    puts("passed");
    return 0;
}

int main(int count, char **arguments) {
    return run(count, arguments);
}
