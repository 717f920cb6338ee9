//! The entry points for errors, initialization, versions, logs and the profiler.

use super::*;
use crate::api::general;
use crate::entry::lookup::{self, Lookup};
use crate::{error_log, runtime};

entry_points! {
    implemented {
        // Errors, initialization, versions and the profiler
        cuGetErrorName 6000 = general::error_name(u32, Out<*const c_char>);
        cuGetErrorString 6000 = general::error_string(u32, Out<*const c_char>);
        cuInit 2000 = general::init(u32);
        cuDriverGetVersion 2020 = general::driver_version(Out<i32>);
        cuProfilerStart 4000 = general::start_profiler();
        cuProfilerStop 4000 = general::stop_profiler();
        cuGetProcAddress 11030 = lookup::proc_address(Text, Out<Address>, i32, u64);
        cuGetProcAddress_v2 12000 = lookup::proc_address_v2(Text, Out<Address>, i32, u64, Out<Lookup>);
        cuGetExportTable 3000 = runtime::export_table(Out<*const Address>, In<[u8; 16]>);

        // The error log
        cuLogsRegisterCallback 12090 = logs::register(error_log::Callback, usize, Out<u64>);
        cuLogsUnregisterCallback 12090 = logs::unregister(u64);
        cuLogsCurrent 12090 = logs::current(Out<u32>, u32);
        cuLogsDumpToFile 12090 = logs::dump_to_file(Out<u32>, Text, u32);
        cuLogsDumpToMemory 12090 = logs::dump_to_memory(Out<u32>, Out<u8>, Out<usize>, u32);
    }

    unfinished {
        cuProfilerInitialize 4000,
    }
}
