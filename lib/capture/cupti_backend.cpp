// A window of CUPTI's Activity API.

#include <atomic>
#include <cmath>
#include <thread>
#include <utility>

#include "capture/cupti_buffers.hpp"
#include "capture/device_wait.hpp"
#include "capture/driver.hpp"
#include "sys/clock.hpp"

namespace profrun::capture {
namespace {

using trace::Nanos;

// Not KERNEL, which runs kernels one at a time, nor GRAPH_TRACE, which hides a graph's kernels.
// Triton launches through the driver.
constexpr std::array activity_kinds = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_RUNTIME,           CUPTI_ACTIVITY_KIND_DRIVER,
    CUPTI_ACTIVITY_KIND_OVERHEAD};

/// How long a closed window waits for its last records. The next window waits longer than this
/// for CUPTI to be released.
constexpr std::chrono::seconds gpu_timeout{8};
std::atomic<bool> is_exiting = false;

void CUPTIAPI ignore_callback(void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}

/// One moment on CUPTI's clock and on the wall clock.
struct ClockPair {
  Nanos cupti;
  Nanos wall;
};

/// Moves spans from CUPTI's clock, which another client may have replaced, to the wall clock.
void align(std::vector<trace::Span>& spans, ClockPair first, ClockPair last) {
  const auto ratio = static_cast<double>((last.wall - first.wall).count()) /
                     static_cast<double>((last.cupti - first.cupti).count());
  // A clock that counts nanoseconds is only shifted, which keeps every duration exact.
  const bool rescale = std::isfinite(ratio) && ratio > 0 && std::abs(ratio - 1) > 0.05;
  const auto scaled = [&](Nanos time) {
    return rescale ? Nanos(std::llround(static_cast<double>(time.count()) * ratio)) : time;
  };
  for (trace::Span& span : spans) {
    span.start = first.wall + scaled(span.start - first.cupti);
    span.duration = scaled(span.duration);
  }
}

class CuptiBackend : public Backend {
 public:
  explicit CuptiBackend(Driver driver)
      : driver_(std::move(driver)), cupti_(Cupti::get(driver_.major_version())) {
    // Subscribing claims CUPTI. If another client has it, nothing else may be touched.
    cupti_.check(cupti_.subscribe(&subscriber_, ignore_callback, nullptr), "cuptiSubscribe");
    try {
      begin();
    } catch (...) {
      disable();
      cupti_buffers::close();
      release();
      throw;
    }
  }

  [[nodiscard]] bool is_nearly_full() const override { return cupti_buffers::is_nearly_full(); }

  void stop(bool is_gpu_idle) override {
    is_gpu_behind_ = !is_gpu_idle || driver_.has_other_devices();
    disable();
  }

  // The flush hands buffers to the calling thread, which is why it is not part of stop().
  void collect(CaptureResult& result) override {
    const bool has_given_up = is_gpu_behind_ && !wait_for_records();
    const CUptiResult flushed = cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    size_t dropped = 0;
    cupti_.dropped_records(nullptr, 0, &dropped);
    const ClockPair closed = read_clocks();
    Batch batch = cupti_buffers::close();
    release();

    align(batch.spans, opened_, closed);
    if (has_given_up && batch.unusable > 0) {
      result.notes.push_back("the GPU had not finished the window's work " +
                             std::to_string(gpu_timeout.count()) +
                             " s after it closed, so the last records are dropped");
    }
    result.dropped += static_cast<int64_t>(dropped) + batch.unusable;
    for (trace::Span& span : batch.spans) span.start -= result.trace.base;
    // The agent has far fewer spans than CUPTI, so its spans are copied into the batch.
    for (trace::Span span : result.trace.spans) {
      span.name = batch.names.intern(result.trace.names[span.name]);
      batch.spans.push_back(span);
    }
    result.trace.names = std::move(batch.names);
    result.trace.spans = std::move(batch.spans);
    cupti_.check(flushed, "cuptiActivityFlushAll");
  }

 private:
  void begin() {
    if (cupti_.thread_id_type != nullptr) cupti_.thread_id_type(&earlier_thread_ids_);
    cupti_.check(cupti_.set_thread_id_type(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM),
                 "cuptiSetThreadIdType");
    // No clock of ours is registered: a second registration corrupts the first kernels' records.
    opened_ = read_clocks();
    cupti_buffers::open(cupti_);
    for (const CUpti_ActivityKind kind : activity_kinds) {
      cupti_.check(cupti_.enable(kind), "cuptiActivityEnable");
      enabled_.push_back(kind);
    }
    // Enabling a kind unmutes all of its calls, so this comes last.
    if (cupti_.enable_runtime_call == nullptr || cupti_.enable_driver_call == nullptr) return;
    for (const CUpti_CallbackId id : muted_runtime_calls) cupti_.enable_runtime_call(id, 0);
    for (const CUpti_CallbackId id : muted_driver_calls) cupti_.enable_driver_call(id, 0);
  }

  /// Waits for the GPU by polling CUPTI: a flush that is not forced returns only the buffers whose
  /// records are all complete. CUDA itself is called only at exit. Gives false on a timeout.
  [[nodiscard]] bool wait_for_records() const {
    const Nanos deadline = sys::monotonic_now() + gpu_timeout;
    bool has_synchronized = false;
    while (cupti_.flush(0) == CUPTI_SUCCESS && cupti_buffers::are_any_lent()) {
      if (is_exiting && !std::exchange(has_synchronized, true) && synchronize_at_exit()) break;
      if (sys::monotonic_now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return true;
  }

  [[nodiscard]] bool synchronize_at_exit() const {
    try {
      driver_.synchronize();
      return !driver_.has_other_devices();
    } catch (const std::runtime_error&) {
      // CUPTI must still be flushed and released.
      return false;
    }
  }

  void disable() {
    for (const CUpti_ActivityKind kind : enabled_) cupti_.disable(kind);
    enabled_.clear();
  }

  // No cuptiFinalize: it can race with the program's own CUDA calls.
  void release() {
    cupti_.set_thread_id_type(earlier_thread_ids_);
    cupti_.unsubscribe(subscriber_);
  }

  /// On Linux CUPTI's own clock is the wall clock, and its reading then lies between two of ours.
  /// Of any other clock, the quickest of a few readings counts.
  [[nodiscard]] ClockPair read_clocks() const {
    ClockPair best{};
    Nanos quickest = Nanos::max();
    for (int attempt = 0; attempt < 8; ++attempt) {
      uint64_t timestamp = 0;
      const Nanos before = sys::wall_now();
      const bool is_read = cupti_.timestamp(&timestamp) == CUPTI_SUCCESS;
      const Nanos after = sys::wall_now();
      const Nanos theirs(timestamp);
      if (!is_read || (before <= theirs && theirs <= after)) return {after, after};
      if (after - before >= quickest) continue;
      quickest = after - before;
      best = {theirs, before + quickest / 2};
    }
    return best;
  }

  Driver driver_;
  const Cupti& cupti_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  CUpti_ActivityThreadIdType earlier_thread_ids_ = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  std::vector<CUpti_ActivityKind> enabled_;
  bool is_gpu_behind_ = false;  ///< The GPU may still be running work of the closed window.
  ClockPair opened_{};
};

}  // namespace

std::unique_ptr<Backend> start_cupti(DeviceWait& device) {
  auto driver = Driver::with_context(python::cuda_device());
  if (!driver) throw NotReady(no_context);
  // Recent versions of torch.profiler use CUPTI without subscribing to it.
  if (python::is_profiling()) throw NotReady("the program is running its own profiler");
  device.wait_before_start();
  return std::make_unique<CuptiBackend>(std::move(*driver));
}

void notice_exit() { is_exiting = true; }

}  // namespace profrun::capture
