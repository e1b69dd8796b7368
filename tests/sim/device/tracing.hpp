#pragma once

#include "device/work.hpp"

namespace sim {

struct ApiCall {
  bool is_driver = false;
  uint32_t id = 0;  ///< CUPTI's number for the function.
  uint32_t correlation = 0;
  Nanos start{};
};

/// CUPTI's view of the device. It is called without the scheduler's lock.
class Tracer {
 public:
  virtual ~Tracer() = default;
  virtual void on_return(const ApiCall& call) = 0;
  virtual void on_queued(const OperationPtr& operation) = 0;
  virtual void on_device_synchronized(int device) = 0;
};

/// Null while nothing is recorded.
std::atomic<Tracer*>& tracer();

/// Spans a call that CUPTI sees. The work that the thread queues meanwhile shares its correlation.
class TracedCall {
 public:
  explicit TracedCall(uint32_t id, bool is_driver = false);
  TracedCall(const TracedCall&) = delete;
  TracedCall& operator=(const TracedCall&) = delete;
  ~TracedCall();

  /// Of the call that this thread is in, or 0 if that is not being recorded.
  static uint32_t correlation();

 private:
  ApiCall call_;
};

uint32_t new_correlation();

}  // namespace sim
