#include "device/stream.hpp"

#include <unistd.h>

#include "device/capture.hpp"
#include "device/context.hpp"
#include "device/diagnostics.hpp"
#include "device/tracing.hpp"

namespace sim {
namespace {

/// Events are never freed, so that a use of a destroyed one is seen.
Event& event_of(cudaEvent_t handle) {
  auto* event = reinterpret_cast<Event*>(handle);
  if (event == nullptr || event->is_destroyed) violation("a null or destroyed event was used");
  return *event;
}

cudaError_t readiness(const OperationPtr& operation) {
  return !operation || operation->is_finished() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t submit(Scheduler& scheduler, Stream& stream, Work work) {
  if (stream.capture != nullptr) return capture_node(scheduler, stream, {.work = std::move(work)});
  if (const cudaError_t error = check_legacy_use(scheduler, stream)) return error;
  scheduler.wait_for_room(stream.device);
  scheduler.count_launch(scheduler.enqueue(stream, std::move(work)));
  return cudaSuccess;
}

/// For a call by which the host learns how far a stream is.
cudaError_t check_inspection(Scheduler& scheduler, const Stream& stream, const char* function) {
  if (stream.capture != nullptr) {
    return invalidate(*stream.capture, function, cudaErrorStreamCaptureUnsupported);
  }
  if (const cudaError_t error = check_legacy_use(scheduler, stream)) return error;
  return check_unsafe_call(scheduler, function);
}

cudaError_t check_inspection(Scheduler& scheduler, const Event& event, const char* function) {
  if (event.capture != nullptr) return invalidate(*event.capture, function, cudaErrorCapturedEvent);
  return check_unsafe_call(scheduler, function);
}

void wait_for_device(Scheduler& scheduler, int device) {
  std::vector<OperationPtr> awaited;
  for (const Stream* stream : scheduler.streams(device)) awaited.push_back(stream->last);
  for (const OperationPtr& operation : awaited) scheduler.wait(operation);
}

/// On a busy host, a thread that has waited for the device does not get a core at once.
void wait_for_a_core() {
  static const long milliseconds = number_setting("SIM_WAKE_MS", 0);
  if (milliseconds > 0 && ::gettid() != ::getpid()) {
    ::usleep(static_cast<useconds_t>(1000 * milliseconds));
  }
}

}  // namespace

Stream& stream_of(Scheduler& scheduler, cudaStream_t handle) {
  if (handle == cudaStreamPerThread) unmodelled("the per-thread default stream");
  const bool is_legacy = handle == nullptr || handle == cudaStreamLegacy;
  return is_legacy ? scheduler.legacy_stream(thread_context().device)
                   : *reinterpret_cast<Stream*>(handle);
}

cudaStream_t create_stream(unsigned flags, int priority) {
  Scheduler scheduler;
  Stream& stream =
      scheduler.add_stream(thread_context().device, (flags & cudaStreamNonBlocking) == 0);
  stream.priority = priority;
  return handle_of(stream);
}

cudaError_t submit(cudaStream_t handle, Work work) {
  Scheduler scheduler;
  return submit(scheduler, stream_of(scheduler, handle), std::move(work));
}

cudaError_t launch_kernel(cudaStream_t handle, Work work) {
  Scheduler scheduler;
  Stream& stream = stream_of(scheduler, handle);
  if (stream.device != thread_context().device) return cudaErrorInvalidResourceHandle;
  return submit(scheduler, stream, std::move(work));
}

cudaError_t query_stream(cudaStream_t handle, const char* function) {
  Scheduler scheduler;
  const Stream& stream = stream_of(scheduler, handle);
  if (const cudaError_t error = check_inspection(scheduler, stream, function)) return error;
  return readiness(stream.last);
}

cudaError_t synchronize_stream(cudaStream_t handle, const char* function) {
  Scheduler scheduler;
  const Stream& stream = stream_of(scheduler, handle);
  if (const cudaError_t error = check_inspection(scheduler, stream, function)) return error;
  scheduler.wait(stream.last);
  return cudaSuccess;
}

cudaError_t synchronize_device(int device, const char* function) {
  {
    Scheduler scheduler;
    if (const cudaError_t error = check_device_wait(scheduler, device, function)) return error;
    wait_for_device(scheduler, device);
  }
  wait_for_a_core();
  if (Tracer* listener = tracer()) listener->on_device_synchronized(device);
  return cudaSuccess;
}

cudaError_t drain_device(int device, const char* function) {
  Scheduler scheduler;
  if (const cudaError_t error = check_unsafe_call(scheduler, function)) return error;
  wait_for_device(scheduler, device);
  return cudaSuccess;
}

cudaEvent_t create_event(unsigned flags) {
  return reinterpret_cast<cudaEvent_t>(new Event{
      .device = thread_context().device, .has_timing = (flags & cudaEventDisableTiming) == 0});
}

cudaError_t destroy_event(cudaEvent_t handle) {
  const Scheduler scheduler;
  event_of(handle) = {.is_destroyed = true};
  return cudaSuccess;
}

cudaError_t record_event(cudaEvent_t handle, cudaStream_t stream_handle, unsigned flags) {
  Scheduler scheduler;
  Event& event = event_of(handle);
  Stream& stream = stream_of(scheduler, stream_handle);
  if (event.device != stream.device) return cudaErrorInvalidResourceHandle;
  if (const cudaError_t error = check_legacy_use(scheduler, stream)) return error;
  const bool is_external = (flags & cudaEventRecordExternal) != 0;
  event.capture = is_external ? nullptr : stream.capture;
  if (stream.capture == nullptr) {
    event.recorded =
        event.has_timing ? scheduler.enqueue_timed_event(stream) : scheduler.enqueue(stream, {});
    return cudaSuccess;
  }
  event.node = stream.capture->nodes.size();
  return capture_node(scheduler, stream, {.records = is_external ? &event : nullptr});
}

cudaError_t wait_for_event(cudaStream_t stream_handle, cudaEvent_t handle, unsigned flags) {
  Scheduler scheduler;
  const Event& event = event_of(handle);
  Stream& stream = stream_of(scheduler, stream_handle);
  if (event.capture != nullptr) return capture_wait(scheduler, stream, event);
  if (stream.capture != nullptr) {
    if ((flags & cudaEventWaitExternal) != 0) unmodelled("a graph's wait for an external event");
    if (readiness(event.recorded) == cudaSuccess) return cudaSuccess;
    return invalidate(*stream.capture, "a wait for uncaptured work",
                      cudaErrorStreamCaptureIsolation);
  }
  if (const cudaError_t error = check_legacy_use(scheduler, stream)) return error;
  scheduler.enqueue(stream, {}, event.recorded);
  return cudaSuccess;
}

cudaError_t query_event(cudaEvent_t handle, const char* function) {
  Scheduler scheduler;
  const Event& event = event_of(handle);
  if (const cudaError_t error = check_inspection(scheduler, event, function)) return error;
  return readiness(event.recorded);
}

cudaError_t synchronize_event(cudaEvent_t handle, const char* function) {
  Scheduler scheduler;
  const Event& event = event_of(handle);
  if (const cudaError_t error = check_inspection(scheduler, event, function)) return error;
  scheduler.wait(event.recorded);
  return cudaSuccess;
}

cudaError_t elapsed_time(float& milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const Scheduler scheduler;
  const Event& first = event_of(start);
  const Event& last = event_of(end);
  for (const Event* event : {&first, &last}) {
    if (event->capture != nullptr) {
      return invalidate(*event->capture, "timing a captured event", cudaErrorCapturedEvent);
    }
    if (!event->recorded || !event->has_timing || event->device != first.device) {
      return cudaErrorInvalidResourceHandle;
    }
  }
  if (!first.recorded->is_finished() || !last.recorded->is_finished()) return cudaErrorNotReady;
  const Nanos elapsed = last.recorded->end.load() - first.recorded->end.load();
  milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return cudaSuccess;
}

}  // namespace sim
