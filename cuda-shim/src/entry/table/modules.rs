//! The entry points for modules, libraries and linking.

use super::*;
use crate::image::jit::Values;

type Link = Handle<state::link::Link>;

entry_points! {
    implemented {
        // Modules
        cuModuleLoad 2000 = module::load_file(Out<Module>, Text);
        cuModuleLoadData 2000 = module::load_data(Out<Module>, In<c_void>);
        cuModuleLoadFatBinary 2000 = module::load_data(Out<Module>, In<c_void>);
        cuModuleLoadDataEx 2010
            = module::load_data_with_options(Out<Module>, In<c_void>, u32, In<u32>, Values);
        cuModuleUnload 2000 = module::unload(Module);
        cuModuleGetLoadingMode 11070 = module::loading_mode(Out<u32>);
        cuModuleGetFunction 2000 = module::function(Out<Function>, Module, Text);
        cuModuleGetFunctionCount 12040 = module::function_count(Out<u32>, Module);
        cuModuleEnumerateFunctions 12040 = module::functions(Out<Function>, u32, Module);
        cuModuleGetGlobal_v2 3020 = module::global(Out<u64>, Out<u64>, Module, Text);

        // Libraries
        cuLibraryLoadData 12000
            = library::load_data(Out<Library>, In<c_void>, In<u32>, Values, u32, In<u32>, In<c_void>, u32);
        cuLibraryLoadFromFile 12000
            = library::load_file(Out<Library>, Text, In<u32>, Values, u32, In<u32>, In<c_void>, u32);
        cuLibraryUnload 12000 = library::unload(Library);
        cuLibraryGetKernel 12000 = library::kernel(Out<Kernel>, Library, Text);
        cuLibraryGetKernelCount 12040 = library::kernel_count(Out<u32>, Library);
        cuLibraryEnumerateKernels 12040 = library::kernels(Out<Kernel>, u32, Library);
        cuLibraryGetModule 12000 = library::get_module(Out<Module>, Library);
        cuLibraryGetGlobal 12000 = library::global(Out<u64>, Out<u64>, Library, Text);
        cuLibraryGetManaged 12000 = library::managed(Out<u64>, Out<u64>, Library, Text);
        cuLibraryGetUnifiedFunction 12000 = library::unified_function(Out<u64>, Library, Text);
        cuKernelGetFunction 12000 = library::kernel_function(Out<Function>, Kernel);
        cuKernelGetLibrary 12050 = library::kernel_library(Out<Library>, Kernel);
        cuKernelGetName 12030 = library::kernel_name(Out<*const c_char>, Kernel);
        cuKernelGetParamInfo 12040 = library::kernel_parameter(Kernel, usize, Out<u64>, Out<u64>);
        cuKernelGetParamCount 13020 = library::kernel_parameter_count(Kernel, Out<usize>);
        cuKernelGetAttribute 12000 = library::get_kernel_attribute(Out<i32>, u32, Kernel, i32);
        cuKernelSetAttribute 12000 = library::set_kernel_attribute(u32, i32, Kernel, i32);
        cuKernelSetCacheConfig 12000 = library::set_kernel_cache_config(Kernel, u32, i32);

        // Linking
        cuLinkCreate 5050 = link::create(u32, In<u32>, Values, Out<Link>);
        cuLinkCreate_v2 6050 = link::create(u32, In<u32>, Values, Out<Link>);
        cuLinkAddData 5050 = link::add_data(Link, u32, In<u8>, usize, Text, u32, In<u32>, Values);
        cuLinkAddData_v2 6050 = link::add_data(Link, u32, In<u8>, usize, Text, u32, In<u32>, Values);
        cuLinkAddFile 5050 = link::add_file(Link, u32, Text, u32, In<u32>, Values);
        cuLinkAddFile_v2 6050 = link::add_file(Link, u32, Text, u32, In<u32>, Values);
        cuLinkComplete 5050 = link::complete(Link, Out<*const u8>, Out<usize>);
        cuLinkDestroy 5050 = link::destroy(Link);
    }

    unfinished {
         cuModuleGetGlobal 2000,
    }
}
