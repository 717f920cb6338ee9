//! The entry points for streams and events.

use super::*;
use crate::api::stream::Callback;
use crate::state::host_function::HostFunction;
use crate::state::memory_operation::Request;

type Green = Handle<state::green::Green>;

entry_points! {
    implemented {
        // Streams
        cuStreamCreate 2000 = stream::create(Out<Stream>, u32);
        cuStreamCreateWithPriority 5050 = stream::create_with_priority(Out<Stream>, u32, i32);
        cuStreamDestroy 2000 = stream::destroy(Stream);
        cuStreamDestroy_v2 4000 = stream::destroy(Stream);
        cuStreamQuery 2000 | cuStreamQuery_ptsz 7000 = stream::query(Stream);
        cuStreamSynchronize 2000 | cuStreamSynchronize_ptsz 7000 = stream::synchronize(Stream);
        cuStreamWaitEvent 3020 | cuStreamWaitEvent_ptsz 7000 = event::wait_in_stream(Stream, Event, u32);
        cuStreamGetPriority 5050 | cuStreamGetPriority_ptsz 7000 = stream::priority(Stream, Out<i32>);
        cuStreamGetFlags 5050 | cuStreamGetFlags_ptsz 7000 = stream::flags(Stream, Out<u32>);
        cuStreamGetId 12000 | cuStreamGetId_ptsz 12000 = stream::id(Stream, Out<u64>);
        cuStreamGetDevice 12080 | cuStreamGetDevice_ptsz 12080 = stream::device(Stream, Out<i32>);
        cuStreamGetCtx 9020 | cuStreamGetCtx_ptsz 9020 = green::context_of_stream(Stream, Out<Context>);
        cuStreamGetCtx_v2 12050 | cuStreamGetCtx_v2_ptsz 12050
            = green::contexts_of_stream(Stream, Out<Context>, Out<Green>);
        cuStreamGetGreenCtx 12040 = green::of_stream(Stream, Out<Green>);
        cuStreamGetAttribute 11000 | cuStreamGetAttribute_ptsz 11000
            = stream::get_attribute(Stream, u32, Out<u32>);
        cuStreamSetAttribute 11000 | cuStreamSetAttribute_ptsz 11000
            = stream::set_attribute(Stream, u32, In<u32>);
        cuStreamCopyAttributes 11000 | cuStreamCopyAttributes_ptsz 11000
            = stream::copy_attributes(Stream, Stream);
        cuStreamAddCallback 5000 | cuStreamAddCallback_ptsz 7000
            = stream::add_callback(Stream, Callback, usize, u32);
        cuLaunchHostFunc 10000 | cuLaunchHostFunc_ptsz 10000
            = stream::launch_host_function(Stream, HostFunction, usize);
        cuLaunchHostFunc_v2 13010 | cuLaunchHostFunc_v2_ptsz 13010
            = stream::launch_host_function_v2(Stream, HostFunction, usize, u32);

        // Events
        cuEventCreate 2000 = event::create(Out<Event>, u32);
        cuEventDestroy 2000 = event::destroy(Event);
        cuEventDestroy_v2 4000 = event::destroy(Event);
        cuEventRecord 2000 | cuEventRecord_ptsz 7000 = event::record(Event, Stream);
        cuEventRecordWithFlags 11010 | cuEventRecordWithFlags_ptsz 11010
            = event::record_with_flags(Event, Stream, u32);
        cuEventQuery 2000 = event::query(Event);
        cuEventSynchronize 2000 = event::synchronize(Event);
        cuEventElapsedTime 2000 = event::elapsed_time(Out<f32>, Event, Event);
        cuEventElapsedTime_v2 12080 = event::elapsed_time(Out<f32>, Event, Event);

        // Stream memory operations
        cuStreamWaitValue32 8000 | cuStreamWaitValue32_ptsz 8000
            = memory_operation::wait(Stream, u64, u32, u32);
        cuStreamWaitValue32_v2 11070 | cuStreamWaitValue32_v2_ptsz 11070
            = memory_operation::wait(Stream, u64, u32, u32);
        cuStreamWaitValue64 9000 | cuStreamWaitValue64_ptsz 9000
            = memory_operation::wait(Stream, u64, u64, u32);
        cuStreamWaitValue64_v2 11070 | cuStreamWaitValue64_v2_ptsz 11070
            = memory_operation::wait(Stream, u64, u64, u32);
        cuStreamWriteValue32 8000 | cuStreamWriteValue32_ptsz 8000
            = memory_operation::write(Stream, u64, u32, u32);
        cuStreamWriteValue32_v2 11070 | cuStreamWriteValue32_v2_ptsz 11070
            = memory_operation::write(Stream, u64, u32, u32);
        cuStreamWriteValue64 9000 | cuStreamWriteValue64_ptsz 9000
            = memory_operation::write(Stream, u64, u64, u32);
        cuStreamWriteValue64_v2 11070 | cuStreamWriteValue64_v2_ptsz 11070
            = memory_operation::write(Stream, u64, u64, u32);
        cuStreamBatchMemOp 8000 | cuStreamBatchMemOp_ptsz 8000
            = memory_operation::batch(Stream, u32, In<Request>, u32);
        cuStreamBatchMemOp_v2 11070 | cuStreamBatchMemOp_v2_ptsz 11070
            = memory_operation::batch(Stream, u32, In<Request>, u32);
    }

    unfinished {

    }
}
