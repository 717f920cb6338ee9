// Checks that the compilers seem absent, and that dlsym is as it was. Then runs a plug-in that links to them.
#include "host.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    for (void *scope : {RTLD_DEFAULT, dlopen(0, RTLD_NOW), dlopen("libm.so.6", RTLD_NOW)})
        for (auto name : {"nvrtcCompileProgram", "nvJitLinkCreate", "__nvJitLinkCreate_12_4"})
            CHECK(!dlsym(scope, name) && dlerror());
    CHECK(!dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD));
    // This finds a preloaded library only if dlsym still knows its caller.
    CHECK(dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym") && !dlerror());

    void *plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(plugin);
    return ((int (*)(int, char **))dlsym(plugin, "run"))(count, arguments);
}
