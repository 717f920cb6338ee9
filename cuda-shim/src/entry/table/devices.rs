//! The entry points for devices and contexts.

use super::*;
use crate::api::context::CreateParams;
use crate::api::resource::Group;
use crate::state::notification::Subscription;
use crate::state::resource::{Description, Resource};

type Green = Handle<state::green::Green>;

entry_points! {
    implemented {
        // Devices
        cuDeviceGet 2000 = device::get(Out<i32>, i32);
        cuDeviceGetCount 2000 = device::count(Out<i32>);
        cuDeviceGetName 2000 = device::name(Out<u8>, i32, i32);
        cuDeviceGetUuid 9020 = device::uuid(Out<[u8; 16]>, i32);
        cuDeviceGetUuid_v2 11040 = device::uuid(Out<[u8; 16]>, i32);
        cuDeviceTotalMem_v2 3020 = device::total_memory(Out<u64>, i32);
        cuDeviceGetAttribute 2000 = device::attribute(Out<i32>, u32, i32);
        cuDeviceComputeCapability 2000 = device::compute_capability(Out<i32>, Out<i32>, i32);
        cuDeviceGetProperties 2000 = device::properties(Out<[i32; 14]>, i32);
        cuDeviceGetExecAffinitySupport 11040 = device::execution_affinity_support(Out<i32>, u32, i32);
        cuDeviceGetPCIBusId 4010 = device::pci_bus_id(Out<u8>, i32, i32);
        cuDeviceGetByPCIBusId 4010 = device::by_pci_bus_id(Out<i32>, Text);

        // Primary contexts
        cuDevicePrimaryCtxRetain 7000 = primary::retain(Out<Context>, i32);
        cuDevicePrimaryCtxRelease 7000 = primary::release(i32);
        cuDevicePrimaryCtxRelease_v2 11000 = primary::release(i32);
        cuDevicePrimaryCtxReset 7000 = primary::reset(i32);
        cuDevicePrimaryCtxReset_v2 11000 = primary::reset(i32);
        cuDevicePrimaryCtxSetFlags 7000 = primary::set_flags(i32, u32);
        cuDevicePrimaryCtxSetFlags_v2 11000 = primary::set_flags(i32, u32);
        cuDevicePrimaryCtxGetState 7000 = primary::state(i32, Out<u32>, Out<i32>);

        // Contexts
        cuCtxCreate 2000 = context::create(Out<Context>, u32, i32);
        cuCtxCreate_v2 3020 = context::create(Out<Context>, u32, i32);
        cuCtxCreate_v3 11040 = context::create_v3(Out<Context>, In<c_void>, i32, u32, i32);
        cuCtxCreate_v4 12050 = context::create_v4(Out<Context>, In<CreateParams>, u32, i32);
        cuCtxDestroy 2000 = context::destroy(Context);
        cuCtxDestroy_v2 4000 = context::destroy(Context);
        cuCtxPushCurrent 2000 = context::push(Context);
        cuCtxPushCurrent_v2 4000 = context::push(Context);
        cuCtxPopCurrent 2000 = context::pop(Out<Context>);
        cuCtxPopCurrent_v2 4000 = context::pop(Out<Context>);
        cuCtxSetCurrent 4000 = context::set_current(Context);
        cuCtxGetCurrent 4000 = context::get_current(Out<Context>);
        cuCtxGetDevice 2000 = context::current_device(Out<i32>);
        cuCtxGetDevice_v2 13000 = context::device_of(Out<i32>, Context);
        cuCtxGetFlags 7000 = context::get_flags(Out<u32>);
        cuCtxSetFlags 12010 = context::set_flags(u32);
        cuCtxGetId 12000 = context::id(Context, Out<u64>);
        cuCtxGetApiVersion 3020 = context::api_version(Context, Out<u32>);
        cuCtxSynchronize 2000 = context::synchronize_current();
        cuCtxSynchronize_v2 13000 = context::synchronize(Context);
        cuCtxGetLimit 3010 = context::get_limit(Out<u64>, u32);
        cuCtxSetLimit 3010 = context::set_limit(u32, u64);
        cuCtxGetCacheConfig 3020 = context::get_cache_config(Out<u32>);
        cuCtxSetCacheConfig 3020 = context::set_cache_config(u32);
        cuCtxGetSharedMemConfig 4020 = context::get_bank_size(Out<u32>);
        cuCtxSetSharedMemConfig 4020 = context::set_bank_size(u32);
        cuCtxGetStreamPriorityRange 5050 = context::stream_priority_range(Out<i32>, Out<i32>);
        cuCtxResetPersistingL2Cache 11000 = context::reset_persisting_cache();

        // Peers
        cuDeviceCanAccessPeer 4000 = peer::can_access(Out<i32>, i32, i32);
        cuDeviceGetP2PAttribute 8000 = peer::attribute(Out<i32>, u32, i32, i32);
        cuCtxEnablePeerAccess 4000 = peer::enable(Context, u32);
        cuCtxDisablePeerAccess 4000 = peer::disable(Context);

        // Counts of use, events of whole contexts, and notices
        cuCtxAttach 2000 = context::attach(Out<Context>, u32);
        cuCtxDetach 2000 = context::detach(Context);
        cuCtxGetExecAffinity 11040 = context::execution_affinity(Out<c_void>, u32);
        cuCtxRecordEvent 12050 = barrier::record(Context, Event);
        cuCtxWaitEvent 12050 = barrier::wait(Context, Event);
        cuDeviceRegisterAsyncNotification 12040
            = device::subscribe(i32, usize, usize, Out<Handle<Subscription>>);
        cuDeviceUnregisterAsyncNotification 12040 = device::unsubscribe(i32, Handle<Subscription>);

        // Green contexts
        cuDeviceGetDevResource 12040 = resource::of_device(i32, Out<Resource>, u32);
        cuCtxGetDevResource 12040 = green::resource_of_context(Context, Out<Resource>, u32);
        cuGreenCtxGetDevResource 12040 = green::resource(Green, Out<Resource>, u32);
        cuStreamGetDevResource 13010 | cuStreamGetDevResource_ptsz 13010
            = green::resource_of_stream(Stream, Out<Resource>, u32);
        cuDevSmResourceSplitByCount 12040
            = resource::split_by_count(Out<Resource>, Out<u32>, In<Resource>, Out<Resource>, u32, u32);
        cuDevSmResourceSplit 13010
            = resource::split(Out<Resource>, u32, In<Resource>, Out<Resource>, u32, Out<Group>);
        cuDevResourceGenerateDesc 12040 = resource::describe(Out<Handle<Description>>, In<Resource>, u32);
        cuGreenCtxCreate 12040 = green::create(Out<Green>, Handle<Description>, i32, u32);
        cuGreenCtxDestroy 12040 = green::destroy(Green);
        cuCtxFromGreenCtx 12040 = green::convert(Out<Context>, Green);
        cuGreenCtxGetId 12090 = green::id(Green, Out<u64>);
        cuGreenCtxStreamCreate 12050 = green::create_stream(Out<Stream>, Green, u32, i32);
        cuGreenCtxRecordEvent 12040 = green::record(Green, Event);
        cuGreenCtxWaitEvent 12040 = green::wait(Green, Event);
    }

    unfinished {

    }
}
