//! The entry points for functions, their launches, occupancy and tensor maps.

use simcore::tensor_map::TensorMap;

use super::*;
use crate::api::arguments::{Arguments, Extra};
use crate::api::launch::Config;
use crate::api::occupancy::SharedBytesOf;

entry_points! {
    implemented {
        // Execution control
        cuFuncGetAttribute 2020 = function::get_attribute(Out<i32>, u32, Function);
        cuFuncSetAttribute 9000 = function::set_attribute(Function, u32, i32);
        cuFuncSetCacheConfig 3000 = function::set_cache_config(Function, u32);
        cuFuncSetSharedMemConfig 4020 = function::set_bank_size(Function, u32);
        cuFuncGetModule 11000 = function::module(Out<Module>, Function);
        cuFuncGetName 12030 = function::name(Out<*const c_char>, Function);
        cuFuncGetParamInfo 12040 = function::parameter(Function, usize, Out<u64>, Out<u64>);
        cuFuncGetParamCount 13020 = function::parameter_count(Function, Out<usize>);
        cuFuncIsLoaded 12040 = function::is_loaded(Out<u32>, Function);
        cuFuncLoad 12040 = function::load(Function);
        cuLaunchKernel 4000 | cuLaunchKernel_ptsz 7000
            = launch::kernel(Function, u32, u32, u32, u32, u32, u32, u32, Stream, Arguments, Extra);
        cuLaunchKernelEx 11060 | cuLaunchKernelEx_ptsz 11060
            = launch::kernel_with_config(In<Config>, Function, Arguments, Extra);

        // Occupancy
        cuOccupancyMaxActiveBlocksPerMultiprocessor 6050
            = occupancy::active_blocks(Out<u32>, Function, i32, u64);
        cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags 7000
            = occupancy::active_blocks_with_flags(Out<u32>, Function, i32, u64, u32);
        cuOccupancyMaxPotentialBlockSize 6050
            = occupancy::best_block_size(Out<u32>, Out<u32>, Function, SharedBytesOf, u64, i32);
        cuOccupancyMaxPotentialBlockSizeWithFlags 7000
            = occupancy::best_block_size_with_flags(Out<u32>, Out<u32>, Function, SharedBytesOf, u64, i32, u32);
        cuOccupancyAvailableDynamicSMemPerBlock 10020
            = occupancy::available_shared(Out<u64>, Function, i32, i32);
        cuOccupancyMaxActiveClusters 11070 = occupancy::active_clusters(Out<u32>, Function, In<Config>);
        cuOccupancyMaxPotentialClusterSize 11070 = occupancy::largest_cluster(Out<u32>, Function, In<Config>);

        // Tensor maps
        cuTensorMapEncodeTiled 12000 = tensor_map::encode_tiled(
            Out<TensorMap>, u32, u32, u64, In<u64>, In<u64>, In<u32>, In<u32>, u32, u32, u32, u32);
        cuTensorMapEncodeIm2col 12000 = tensor_map::encode_im2col(
            Out<TensorMap>, u32, u32, u64, In<u64>, In<u64>, In<i32>, In<i32>, u32, u32, In<u32>, u32, u32, u32, u32);
        cuTensorMapEncodeIm2colWide 12080 = tensor_map::encode_im2col_wide(
            Out<TensorMap>, u32, u32, u64, In<u64>, In<u64>, i32, i32, u32, u32, In<u32>, u32, u32, u32, u32, u32);
        cuTensorMapReplaceAddress 12000 = tensor_map::replace_address(Out<TensorMap>, u64);

        // Cooperative launches
        cuLaunchCooperativeKernel 9000 | cuLaunchCooperativeKernel_ptsz 9000
            = launch::cooperative(Function, u32, u32, u32, u32, u32, u32, u32, Stream, Arguments);

        // Launches that are set up step by step
        cuFuncSetBlockShape 2000 = staged::set_block_shape(Function, i32, i32, i32);
        cuFuncSetSharedSize 2000 = staged::set_shared_size(Function, u32);
        cuParamSetSize 2000 = staged::set_size(Function, u32);
        cuParamSeti 2000 = staged::set_integer(Function, i32, u32);
        cuParamSetf 2000 = staged::set_float(Function, i32, f32);
        cuParamSetv 2000 = staged::set_bytes(Function, i32, In<u8>, u32);
        cuLaunch 2000 = staged::launch_one(Function);
        cuLaunchGrid 2000 = staged::launch_grid(Function, i32, i32);
        cuLaunchGridAsync 2000 = staged::launch_grid_in(Function, i32, i32, Stream);
    }

    unfinished {
        cuLaunchCooperativeKernelMultiDevice 9000, cuTensorMapSetAllocationClass 13050,
    }
}
