#include "device/tracing.hpp"

namespace sim {
namespace {

std::atomic<Tracer*> current_tracer = nullptr;
std::atomic<uint32_t> last_correlation = 0;
thread_local uint32_t thread_correlation = 0;

}  // namespace

std::atomic<Tracer*>& tracer() { return current_tracer; }

uint32_t new_correlation() { return ++last_correlation; }

TracedCall::TracedCall(uint32_t id, bool is_driver) {
  if (current_tracer == nullptr) return;
  thread_correlation = new_correlation();
  call_ = {is_driver, id, thread_correlation, now()};
}

TracedCall::~TracedCall() {
  if (call_.correlation == 0) return;
  thread_correlation = 0;
  if (Tracer* listener = current_tracer) listener->on_return(call_);
}

uint32_t TracedCall::correlation() { return thread_correlation; }

}  // namespace sim
