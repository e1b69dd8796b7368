// libcudart: streams, events, captures and graphs.

#include <cupti_runtime_cbid.h>

#include "device/capture.hpp"
#include "device/stream.hpp"
#include "device/tracing.hpp"
#include "libraries/runtime_call.hpp"

using sim::Context;
using sim::runtime_call;
using sim::TracedCall;

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [] {
    const TracedCall call(CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020);
    return sim::synchronize_device(sim::thread_context().device, "cudaDeviceSynchronize");
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(__func__, [&] {
    *least = 0;
    *greatest = -5;
  });
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return runtime_call(__func__, [&] { *stream = sim::create_stream(cudaStreamDefault, 0); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call(__func__, [&] { *stream = sim::create_stream(flags, 0); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
  return runtime_call(__func__, [&] { *stream = sim::create_stream(flags, priority); });
}

// The stream's work still runs, and a wait for the device still covers it.
cudaError_t cudaStreamDestroy(cudaStream_t) {
  return runtime_call(__func__, [] {});
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return runtime_call(__func__, [&] {
    sim::Scheduler scheduler;
    *priority = sim::stream_of(scheduler, stream).priority;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtime_call(__func__, [&] { return sim::query_stream(stream, "cudaStreamQuery"); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const TracedCall call(CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020);
    return sim::synchronize_stream(stream, "cudaStreamSynchronize");
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call(__func__, [&] { return sim::wait_for_event(stream, event, flags); });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return runtime_call(__func__, [&] { *event = sim::create_event(cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call(__func__, [&] { *event = sim::create_event(flags); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return runtime_call(__func__, [&] { return sim::record_event(event, stream, 0); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return runtime_call(__func__, [&] { return sim::record_event(event, stream, flags); });
}

// PyTorch's c10/cuda/CUDAEvent.h says that destroying and timing events create a context on the
// current device, and that querying and awaiting them are safe from any device.
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&] { return sim::destroy_event(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call(__func__, [&] { return sim::elapsed_time(*milliseconds, start, end); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtime_call<Context::untouched>(
      __func__, [&] { return sim::query_event(event, "cudaEventQuery"); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call<Context::untouched>(__func__, [&] {
    const TracedCall call(CUPTI_RUNTIME_TRACE_CBID_cudaEventSynchronize_v3020);
    return sim::synchronize_event(event, "cudaEventSynchronize");
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call(__func__, [&] { *mode = sim::exchange_capture_mode(*mode); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] { return sim::begin_capture(stream, mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return runtime_call(__func__, [&] {
    sim::Graph* captured = nullptr;
    const cudaError_t error = sim::end_capture(stream, captured);
    *graph = reinterpret_cast<cudaGraph_t>(captured);
    return error;
  });
}

// It creates a context: PyTorch calls its wrapper currentStreamCaptureStatusMayInitCtx.
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&] { return sim::capture_status(stream, *status); });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData**, size_t*) {
  return runtime_call(__func__, [&] {
    if (dependencies != nullptr) sim::unmodelled("asking for a capture's dependencies");
    sim::Graph* captured = nullptr;
    const cudaError_t error = sim::capture_status(stream, *status, &captured);
    if (id != nullptr && captured != nullptr) *id = captured->id;
    if (graph != nullptr) *graph = reinterpret_cast<cudaGraph_t>(captured);
    return error;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return runtime_call(__func__, [&] {
    if (nodes != nullptr) sim::unmodelled("listing a graph's nodes");
    *count = 0;
    for (const sim::Graph::Node& node : reinterpret_cast<sim::Graph*>(graph)->nodes) {
      if (node.work.kind != sim::Work::Kind::marker || node.records != nullptr) ++*count;
    }
  });
}

// A graph never changes and is never freed, so it serves as its own executable.
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  return runtime_call(__func__, [&] {
    *executable = reinterpret_cast<cudaGraphExec_t>(graph);
    return graph != nullptr ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t) {
  return runtime_call(__func__, [] {});
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t) {
  return runtime_call(__func__, [] {});
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    const TracedCall call(CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000);
    return sim::launch_graph(*reinterpret_cast<sim::Graph*>(executable), stream);
  });
}
