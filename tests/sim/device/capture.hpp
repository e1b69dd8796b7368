#pragma once

#include <sys/types.h>

#include "device/scheduler.hpp"

/// Stream capture, and the graphs that it makes. A Scheduler argument shows that the lock is held.
namespace sim {

struct Event {
  int device = 0;
  bool has_timing = true;
  bool is_destroyed = false;
  OperationPtr recorded;
  Graph* capture = nullptr;  ///< If it was last recorded in a capture, at `node`.
  size_t node = 0;
};

struct Graph {
  struct Node {
    Work work;
    size_t lane = 0;              ///< Nodes of one lane run in order.
    std::optional<size_t> after;  ///< A node of another lane.
    Event* records = nullptr;     ///< An external event, which each launch records.
  };

  unsigned long long id = 0;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  pid_t thread = 0;
  bool is_capturing = true;
  bool is_invalidated = false;
  std::vector<Node> nodes;
  /// A stream for each lane: the captured ones, and after the capture, the graph's own.
  std::vector<Stream*> lanes;
};

cudaStreamCaptureMode exchange_capture_mode(cudaStreamCaptureMode mode);
cudaError_t begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode);
cudaError_t end_capture(cudaStream_t handle, Graph*& graph);
cudaError_t capture_status(cudaStream_t handle, cudaStreamCaptureStatus& status,
                           Graph** graph = nullptr);
cudaError_t launch_graph(const Graph& graph, cudaStream_t handle);

/// Adds a node to the stream's capture.
cudaError_t capture_node(Scheduler&, Stream& stream, Graph::Node node);
/// Makes the stream wait for an event of a capture, which the stream thereby joins.
cudaError_t capture_wait(Scheduler&, Stream& stream, const Event& event);

/// Spoils the capture, says who did, and gives `error` back.
cudaError_t invalidate(Graph& graph, const char* culprit, cudaError_t error);
/// For a call such as cudaMalloc, which the capture modes may forbid.
cudaError_t check_unsafe_call(Scheduler&, const char* function);
/// For a wait on the whole device, which no capture mode allows.
cudaError_t check_device_wait(Scheduler&, int device, const char* function);
/// For any use of a stream: the legacy one is unusable while a blocking one is captured.
cudaError_t check_legacy_use(Scheduler&, const Stream& stream);

}  // namespace sim
