#pragma once

#include "device/scheduler.hpp"

/// Streams and events, as the runtime and the driver both offer them. Their error codes agree.
namespace sim {

/// The null handle is the legacy stream of the thread's device.
Stream& stream_of(Scheduler& scheduler, cudaStream_t handle);
inline cudaStream_t handle_of(Stream& stream) { return reinterpret_cast<cudaStream_t>(&stream); }

cudaStream_t create_stream(unsigned flags, int priority);
/// Blocks while the launch queue is full. A stream that is being captured only notes the work.
cudaError_t submit(cudaStream_t handle, Work work);
/// The same, for a stream that must be on the thread's device.
cudaError_t launch_kernel(cudaStream_t handle, Work work);

/// `function` names the caller, should it spoil a capture.
cudaError_t query_stream(cudaStream_t handle, const char* function);
cudaError_t synchronize_stream(cudaStream_t handle, const char* function);
cudaError_t synchronize_device(int device, const char* function);
/// Waits for the device as freeing memory does, which the relaxed capture mode allows.
cudaError_t drain_device(int device, const char* function);

cudaEvent_t create_event(unsigned flags);
cudaError_t destroy_event(cudaEvent_t handle);
cudaError_t record_event(cudaEvent_t handle, cudaStream_t stream_handle, unsigned flags);
cudaError_t wait_for_event(cudaStream_t stream_handle, cudaEvent_t handle, unsigned flags);
cudaError_t query_event(cudaEvent_t handle, const char* function);
cudaError_t synchronize_event(cudaEvent_t handle, const char* function);
cudaError_t elapsed_time(float& milliseconds, cudaEvent_t start, cudaEvent_t end);

}  // namespace sim
