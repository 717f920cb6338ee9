//! The entry points for graphs and stream capture.

use super::*;
use crate::api::graph::allocation::{self, AllocationParameters};
use crate::api::graph::exec::{self, Instantiation};
use crate::api::graph::parameters::{AnyParameters, Awaited, Freed, KernelV1, KernelV2, Recorded};
use crate::api::graph::{Nodes, capture, conditional, dot, node, topology, user_object};
use crate::api::memory_operation::BatchParameters;
use crate::state::capturing::EdgeData;
use crate::state::copy::Copy3D;
use crate::state::fill::Fill;
use crate::state::graph::update::UpdateResult;
use crate::state::host_function::{HostFunction, HostParameters};
use crate::state::launch_attributes::AttributeValue;

entry_points! {
    implemented {
        // Stream capture
        cuStreamBeginCapture 10000 | cuStreamBeginCapture_ptsz 10000 = capture::begin(Stream);
        cuStreamBeginCapture_v2 10010 | cuStreamBeginCapture_v2_ptsz 10010 = capture::begin_v2(Stream, u32);
        cuStreamBeginCaptureToGraph 12030 | cuStreamBeginCaptureToGraph_ptsz 12030
            = capture::begin_into(Stream, Graph, Nodes, In<EdgeData>, usize, u32);
        cuStreamEndCapture 10000 | cuStreamEndCapture_ptsz 10000 = capture::end(Stream, Out<Graph>);
        cuStreamIsCapturing 10000 | cuStreamIsCapturing_ptsz 10000 = capture::status(Stream, Out<u32>);
        cuStreamGetCaptureInfo 10010 | cuStreamGetCaptureInfo_ptsz 10010
            = capture::info(Stream, Out<u32>, Out<u64>);
        cuStreamGetCaptureInfo_v2 11030 | cuStreamGetCaptureInfo_v2_ptsz 11030
            = capture::info_v2(Stream, Out<u32>, Out<u64>, Out<Graph>, Out<*const Node>, Out<usize>);
        cuStreamGetCaptureInfo_v3 12030 | cuStreamGetCaptureInfo_v3_ptsz 12030
            = capture::info_v3(Stream, Out<u32>, Out<u64>, Out<Graph>, Out<*const Node>, Out<*const EdgeData>, Out<usize>);
        cuStreamUpdateCaptureDependencies 11030 | cuStreamUpdateCaptureDependencies_ptsz 11030
            = capture::update_dependencies(Stream, Nodes, usize, u32);
        cuStreamUpdateCaptureDependencies_v2 12030 | cuStreamUpdateCaptureDependencies_v2_ptsz 12030
            = capture::update_dependencies_v2(Stream, Nodes, In<EdgeData>, usize, u32);
        cuThreadExchangeStreamCaptureMode 10010 = capture::exchange_mode(Out<u32>);

        // Graphs
        cuGraphCreate 10000 = graph::create(Out<Graph>, u32);
        cuGraphDestroy 10000 = graph::destroy(Graph);
        cuGraphClone 10000 = graph::clone(Out<Graph>, Graph);
        cuGraphNodeFindInClone 10000 = graph::find_in_clone(Out<Node>, Node, Graph);
        cuGraphGetId 13010 = graph::id(Graph, Out<u32>);
        cuGraphNodeGetContainingGraph 13010 = graph::containing(Node, Out<Graph>);
        cuGraphNodeGetLocalId 13010 = graph::local_id(Node, Out<u32>);
        cuGraphNodeGetToolsId 13010 = graph::tools_id(Node, Out<u64>);
        cuGraphGetNodes 10000 = topology::nodes(Graph, Out<Node>, Out<usize>);
        cuGraphGetRootNodes 10000 = topology::roots(Graph, Out<Node>, Out<usize>);
        cuGraphGetEdges 10000 = topology::edges(Graph, Out<Node>, Out<Node>, Out<usize>);
        cuGraphGetEdges_v2 12030 = topology::edges_v2(Graph, Out<Node>, Out<Node>, Out<EdgeData>, Out<usize>);
        cuGraphNodeGetDependencies 10000 = topology::dependencies(Node, Out<Node>, Out<usize>);
        cuGraphNodeGetDependencies_v2 12030
            = topology::dependencies_v2(Node, Out<Node>, Out<EdgeData>, Out<usize>);
        cuGraphNodeGetDependentNodes 10000 = topology::dependents(Node, Out<Node>, Out<usize>);
        cuGraphNodeGetDependentNodes_v2 12030
            = topology::dependents_v2(Node, Out<Node>, Out<EdgeData>, Out<usize>);
        cuGraphAddDependencies 10000 = topology::add_edges(Graph, Nodes, Nodes, usize);
        cuGraphAddDependencies_v2 12030 = topology::add_edges_v2(Graph, Nodes, Nodes, In<EdgeData>, usize);
        cuGraphRemoveDependencies 10000 = topology::remove_edges(Graph, Nodes, Nodes, usize);
        cuGraphRemoveDependencies_v2 12030
            = topology::remove_edges_v2(Graph, Nodes, Nodes, In<EdgeData>, usize);
        cuGraphDestroyNode 10000 = topology::destroy_node(Node);
        cuGraphNodeGetType 10000 = node::kind(Node, Out<u32>);
        cuGraphAddNode 12020 = node::add_any(Out<Node>, Graph, Nodes, usize, Out<AnyParameters>);
        cuGraphAddNode_v2 12030
            = node::add_any_v2(Out<Node>, Graph, Nodes, In<EdgeData>, usize, Out<AnyParameters>);
        cuGraphAddNode_v3 13040
            = node::add_any_v2(Out<Node>, Graph, Nodes, In<EdgeData>, usize, Out<AnyParameters>);
        cuGraphNodeGetParams 13020 = node::get_any(Node, Out<AnyParameters>);
        cuGraphNodeSetParams 12020 = node::set_any(Node, In<AnyParameters>);
        cuGraphNodeSetParams_v2 13040 = node::set_any(Node, In<AnyParameters>);
        cuGraphExecNodeSetParams 12020 = exec::set_any(Exec, Node, In<AnyParameters>);
        cuGraphAddKernelNode 10000 = node::add(Out<Node>, Graph, Nodes, usize, In<KernelV1>);
        cuGraphKernelNodeGetParams 10000 = node::get(Node, Out<KernelV1>);
        cuGraphKernelNodeSetParams 10000 = node::set(Node, In<KernelV1>);
        cuGraphExecKernelNodeSetParams 10010 = exec::set(Exec, Node, In<KernelV1>);
        cuGraphAddKernelNode_v2 12000 = node::add(Out<Node>, Graph, Nodes, usize, In<KernelV2>);
        cuGraphKernelNodeGetParams_v2 12000 = node::get(Node, Out<KernelV2>);
        cuGraphKernelNodeSetParams_v2 12000 = node::set(Node, In<KernelV2>);
        cuGraphExecKernelNodeSetParams_v2 12000 = exec::set(Exec, Node, In<KernelV2>);
        cuGraphAddMemcpyNode 10000
            = node::add_in_context(Out<Node>, Graph, Nodes, usize, In<Copy3D>, Context);
        cuGraphMemcpyNodeGetParams 10000 = node::get(Node, Out<Copy3D>);
        cuGraphMemcpyNodeSetParams 10000 = node::set(Node, In<Copy3D>);
        cuGraphExecMemcpyNodeSetParams 10020 = exec::set(Exec, Node, In<Copy3D>);
        cuGraphAddMemsetNode 10000 = node::add_in_context(Out<Node>, Graph, Nodes, usize, In<Fill>, Context);
        cuGraphMemsetNodeGetParams 10000 = node::get(Node, Out<Fill>);
        cuGraphMemsetNodeSetParams 10000 = node::set(Node, In<Fill>);
        cuGraphExecMemsetNodeSetParams 10020 = exec::set(Exec, Node, In<Fill>);
        cuGraphAddHostNode 10000 = node::add(Out<Node>, Graph, Nodes, usize, In<HostParameters>);
        cuGraphHostNodeGetParams 10000 = node::get(Node, Out<HostParameters>);
        cuGraphHostNodeSetParams 10000 = node::set(Node, In<HostParameters>);
        cuGraphExecHostNodeSetParams 10020 = exec::set(Exec, Node, In<HostParameters>);
        cuGraphAddBatchMemOpNode 11070 = node::add(Out<Node>, Graph, Nodes, usize, In<BatchParameters>);
        cuGraphBatchMemOpNodeGetParams 11070 = node::get(Node, Out<BatchParameters>);
        cuGraphBatchMemOpNodeSetParams 11070 = node::set(Node, In<BatchParameters>);
        cuGraphExecBatchMemOpNodeSetParams 11070 = exec::set(Exec, Node, In<BatchParameters>);
        cuGraphAddEventRecordNode 11010 = node::add_given(Out<Node>, Graph, Nodes, usize, Recorded);
        cuGraphEventRecordNodeGetEvent 11010 = node::get(Node, Out<Recorded>);
        cuGraphEventRecordNodeSetEvent 11010 = node::set_given(Node, Recorded);
        cuGraphExecEventRecordNodeSetEvent 11010 = exec::set_given(Exec, Node, Recorded);
        cuGraphAddEventWaitNode 11010 = node::add_given(Out<Node>, Graph, Nodes, usize, Awaited);
        cuGraphEventWaitNodeGetEvent 11010 = node::get(Node, Out<Awaited>);
        cuGraphEventWaitNodeSetEvent 11010 = node::set_given(Node, Awaited);
        cuGraphExecEventWaitNodeSetEvent 11010 = exec::set_given(Exec, Node, Awaited);
        cuGraphKernelNodeGetAttribute 11000 = node::get_attribute(Node, u32, Out<AttributeValue>);
        cuGraphKernelNodeSetAttribute 11000 = node::set_attribute(Node, u32, In<AttributeValue>);
        cuGraphKernelNodeCopyAttributes 11000 = node::copy_attributes(Node, Node);
        cuGraphAddEmptyNode 10000 = node::add_empty(Out<Node>, Graph, Nodes, usize);
        cuGraphAddChildGraphNode 10000 = node::add_child(Out<Node>, Graph, Nodes, usize, Graph);
        cuGraphChildGraphNodeGetGraph 10000 = node::get_child(Node, Out<Graph>);
        cuGraphExecChildGraphNodeSetParams 11010 = exec::set_child(Exec, Node, Graph);
        cuGraphAddMemAllocNode 11040
            = node::add_allocation(Out<Node>, Graph, Nodes, usize, Out<AllocationParameters>);
        cuGraphMemAllocNodeGetParams 11040 = node::get(Node, Out<AllocationParameters>);
        cuGraphAddMemFreeNode 11040 = node::add_given(Out<Node>, Graph, Nodes, usize, Freed);
        cuGraphMemFreeNodeGetParams 11040 = node::get(Node, Out<Freed>);
        cuDeviceGetGraphMemAttribute 11040 = allocation::get_attribute(i32, u32, Out<u64>);
        cuDeviceSetGraphMemAttribute 11040 = allocation::set_attribute(i32, u32, In<u64>);
        cuDeviceGraphMemTrim 11040 = allocation::trim(i32);
        cuGraphConditionalHandleCreate 12030 = conditional::create_handle(Out<u64>, Graph, Context, u32, u32);
        cuGraphInstantiate 10000 = exec::instantiate_with_log(Out<Exec>, Graph, Out<Node>, Out<u8>, usize);
        cuGraphInstantiate_v2 11000 = exec::instantiate_with_log(Out<Exec>, Graph, Out<Node>, Out<u8>, usize);
        cuGraphInstantiateWithFlags 11040 = exec::instantiate(Out<Exec>, Graph, u64);
        cuGraphInstantiateWithParams 12000 | cuGraphInstantiateWithParams_ptsz 12000
            = exec::instantiate_with_params(Out<Exec>, Graph, Out<Instantiation>);
        cuGraphExecDestroy 10000 = exec::destroy(Exec);
        cuGraphExecGetFlags 12000 = exec::flags(Exec, Out<u64>);
        cuGraphExecGetId 13010 = exec::id(Exec, Out<u32>);
        cuGraphExecUpdate 10020 = exec::update(Exec, Graph, Out<Node>, Out<u32>);
        cuGraphExecUpdate_v2 12000 = exec::update_v2(Exec, Graph, Out<UpdateResult>);
        cuGraphNodeSetEnabled 11060 = exec::set_enabled(Exec, Node, u32);
        cuGraphNodeGetEnabled 11060 = exec::get_enabled(Exec, Node, Out<u32>);
        cuGraphUpload 11010 | cuGraphUpload_ptsz 11010 = exec::upload(Exec, Stream);
        cuGraphLaunch 10000 | cuGraphLaunch_ptsz 10000 = exec::launch(Exec, Stream);
        cuGraphDebugDotPrint 11030 = dot::print(Graph, Text, u32);
        cuUserObjectCreate 11030 = user_object::create(Out<UserObject>, usize, HostFunction, u32, u32);
        cuUserObjectRetain 11030 = user_object::retain(UserObject, u32);
        cuUserObjectRelease 11030 = user_object::release(UserObject, u32);
        cuGraphRetainUserObject 11030 = user_object::retain_in(Graph, UserObject, u32, u32);
        cuGraphReleaseUserObject 11030 = user_object::release_from(Graph, UserObject, u32);
    }

    unfinished {
        cuStreamBeginRecaptureToGraph 13030, cuStreamBeginRecaptureToGraph_ptsz 13030,
    }
}
