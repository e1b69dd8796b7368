#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "capture/python_bridge.hpp"
#include "steps/decision.hpp"
#include "steps/loss_sum.hpp"

/// What the Python extension needs of the agent beyond profrun.h. It is not installed, and changes
/// without notice: the two are always built together.
namespace profrun::agent {

enum class StampOutcome { done, in_capture, on_other_device, failed };
enum class ScalarType { float32, float64, bfloat16 };

/// Why a window closes before its time.
enum class CutCause {
  at_memory_bound,
  thread_ended,  ///< The thread that started torch's profiler, which no other thread can stop.
};

/// A range's name, and what the agent has cached about it.
struct NamedRange {
  const char* name;
  size_t size;
  bool is_quiet;  ///< A framework's range, which is no sign that training has begun.
  void* entry = nullptr;
  void* owner = nullptr;  ///< The agent whose entry that is, since a forked child has another.
};

struct Fact {
  const char* name;
  double value;
  const char* text = nullptr;  ///< Unless it is null, this is the value.
};

#pragma GCC visibility push(default)
extern "C" {

/// Null disconnects.
void profrun_private_connect(const capture::python::Calls* calls);

/// Calls that move steps or windows take this recursive lock, and may call Python while they hold
/// it. So a thread that holds the GIL takes this lock first, and lets go of the GIL to wait for it.
bool profrun_private_try_lock();
void profrun_private_lock();
void profrun_private_unlock();

void profrun_private_apply(std::span<const steps::Action> actions);
void profrun_private_yield_to_program_profiler();
void profrun_private_cut_window(CutCause cause);
void profrun_private_shutdown();
void profrun_private_report_restored(int64_t steps);

/// These are the Recorder's, for windows in a process that has ended no step.
bool profrun_private_has_edge_outside_steps(bool is_training);
void profrun_private_follow_outside_steps(bool is_training);
void profrun_private_await_steps();

/// These are the StepAccumulator's, for a device without events.
void profrun_private_stamp_dispatches();
void profrun_private_dispatch();
void profrun_private_finish_dispatch(bool is_end_known);

/// Whether the first step has begun. Until then, pushing a range begins it.
bool profrun_private_started();
/// Gives false, and does nothing, unless it can do so without a lock.
bool profrun_private_range_try_push(NamedRange& range);
void profrun_private_range_push(NamedRange& range);
/// Ends the innermost range of that name, which coroutines can make other than the innermost.
void profrun_private_range_pop(NamedRange& range);

/// `text`, unless it is null, is the value.
void profrun_private_log(const char* name, double value, const char* text, bool automatic);
/// Promises a metric of the current step, and gives a ticket to deliver it with.
int64_t profrun_private_defer(const char* name, bool automatic);
/// A null name breaks the promise.
void profrun_private_deliver(int64_t ticket, const char* name, double value, bool automatic);

/// These are TrainingStream's, with streams and scalars given by their addresses. CUDA may hold
/// them up, so they are called without the GIL.
StampOutcome profrun_private_use_device(int ordinal, uintptr_t current_stream);
void profrun_private_set_capturing(bool is_capturing);
StampOutcome profrun_private_stamp(uintptr_t current_stream, steps::Stamp kind);
StampOutcome profrun_private_poll_device(uintptr_t current_stream);
int64_t profrun_private_pending_on_device();
void profrun_private_give_up_on_device();
/// Whether the GPU has reached a wait for other ranks, and not its end.
bool profrun_private_device_awaits_peers();
/// Has NVML asked once more. It waits a second at most.
void profrun_private_read_device();
/// Negative if it cannot be copied.
int64_t profrun_private_copy_scalar(uintptr_t current_stream, uintptr_t scalar, ScalarType type);
void profrun_private_log_copies(const char* name, std::span<const steps::CopiedTerm> terms,
                                double addend, bool automatic);

/// These two are the StepAccumulator's.
bool profrun_private_has_sparse_stamps();
bool profrun_private_needs_stamp(std::span<const steps::Action> actions);

bool profrun_private_may_time_wait();
void profrun_private_set_stalling(bool is_stalling);
void profrun_private_note(const char* text, bool idle);
void profrun_private_report_facts(std::span<const Fact> facts);
/// As in protocol::SideStep. `seconds` is negative for a first step.
void profrun_private_report_side_step(int64_t trial, double seconds, std::span<const Fact> metrics);
void profrun_private_report_compilation(double seconds, const char* function, const char* file,
                                        int64_t line, const char* reason);
void profrun_private_report_failure(const char* error, const char* traceback);
/// Whether --nvtx-ranges was given.
bool profrun_private_wants_nvtx();
}
#pragma GCC visibility pop

}  // namespace profrun::agent
