#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "protocol/phases.hpp"
#include "sys/fields.hpp"

/// The events of profrun-protocol(7).
namespace profrun::protocol {

using Seconds = std::chrono::duration<double>;
/// A moment, counted from the Unix epoch.
using Time = std::chrono::microseconds;

inline constexpr size_t max_line_bytes = size_t{1} << 20U;
inline constexpr size_t atomic_line_bytes = 4096;
/// The most bytes that the agent spends on the name of a metric, and on its text. Longer ones are
/// cut.
inline constexpr size_t max_name_bytes = 512;
inline constexpr size_t max_string_bytes = 3000;
inline constexpr size_t max_nesting = 32;
inline constexpr size_t max_names_per_rank = 10'000;
inline constexpr int rank_limit = 1 << 20;
/// Step numbers share a word of the control page with a counter.
inline constexpr int64_t step_limit = int64_t{1} << 46U;

using Value = std::variant<double, std::string>;

struct Metric {
  std::string name;
  Value value;
  bool operator==(const Metric&) const = default;
};

enum class TimerKind {
  own,     ///< The program's timer or range.
  quiet,   ///< A framework's fine-grained range: in reports, but not in the timers block.
  phase,   ///< An automatic phase.
  device,  ///< A GPU phase of an earlier step. Only stored runs have it; see DeviceTime.
};

/// The name of the JSON object in which the agent sends each kind of timer.
inline constexpr std::array<std::pair<std::string_view, TimerKind>, 4> timer_groups = {{
    {"phases", TimerKind::phase},
    {"ranges", TimerKind::own},
    {"quiet", TimerKind::quiet},
    {"device", TimerKind::device},
}};

struct Timer {
  std::string name;
  Seconds total{};
  int64_t calls = 1;
  TimerKind kind = TimerKind::own;
  bool operator==(const Timer&) const = default;
};

/// How the training thread was scheduled, outside its waits for other ranks.
struct Cpu {
  std::chrono::nanoseconds running{};
  std::chrono::nanoseconds queued{};  ///< Runnable, and waiting for a CPU.
  std::chrono::nanoseconds probe{};   ///< What a fixed piece of work took.
  bool operator==(const Cpu&) const = default;
  static constexpr bool is_row = true;
  PROFRUN_FIELDS(running, queued, probe)
};

/// What the agent adds to a step.
struct AgentFields {
  bool automatic = false;  ///< Detected by an adapter; the program's own steps replace it.
  int64_t late = 0;        ///< Metrics still on the device, to follow as Late events.
  int64_t dropped = 0;     ///< Events that the agent could not deliver since it last said so.
  std::optional<int64_t> samples;  ///< The size of the global batch.
  std::optional<int64_t> tokens;   ///< How many this rank's own batches held.
  Seconds evaluation{};            ///< Time spent evaluating since the previous step.
  std::optional<Cpu> cpu;
  int64_t lap = 0;  ///< How many laps the process had run before this one.
  /// Names the step in its Late and DeviceTime events. No other step of the process has it.
  std::optional<int64_t> ticket;
  bool on_device = false;  ///< The step's duration is the host's; a DeviceTime is to follow.
  Seconds ago{};      ///< How long before this event the step ended, if that showed only later.
  int64_t input = 0;  ///< How much its model was given, if it has no tokens; zero if unknown.
  bool operator==(const AgentFields&) const = default;
  static constexpr std::string_view key_of(std::string_view name) {
    return name == "automatic" ? "auto" : name;
  }
  PROFRUN_FIELDS(automatic, late, dropped, samples, tokens, evaluation, cpu, lap, ticket, on_device,
                 ago, input)
};

struct Step {
  std::optional<int64_t> step;
  Stage stage = Stage::fit;
  std::optional<int64_t> epoch;
  std::optional<int64_t> total;
  bool skipped = false;
  std::vector<Metric> metrics;
  std::vector<Timer> timers;
  std::optional<Seconds> duration;
  std::optional<AgentFields> agent;
  bool operator==(const Step&) const = default;
  static constexpr std::string_view tag = "step";
};

/// Values that join the rank's next step: a `metric` event, or what the agent sends ahead.
struct Part {
  std::vector<Metric> metrics;
  std::vector<Timer> timers;
  int64_t dropped = 0;
  std::optional<Stage> stage;  ///< If set, the values came after that stage's last step.
  bool operator==(const Part&) const = default;
  static constexpr std::string_view tag = "agent.part";
};

/// A metric of a step that has already been sent. Without a value, it could not be read.
struct Late {
  Stage stage = Stage::fit;
  std::vector<Metric> metrics;
  std::optional<int64_t> ticket;
  int64_t step = 0;  ///< Stands for the ticket in stored runs that have none.
  bool operator==(const Late&) const = default;
  static constexpr std::string_view tag = "agent.late";
  PROFRUN_FIELDS(stage, metrics, ticket, step)
};

/// A step that has already been sent, as the GPU's own events timed it.
struct DeviceTime {
  int64_t ticket = 0;
  std::optional<Seconds> duration;  ///< None if the step could not be timed.
  Seconds evaluation{};             ///< Time spent evaluating since the previous step.
  Seconds host_bound{};  ///< The part of the step in which the GPU had caught up with the host.
  Seconds ago{};         ///< How long before this event the GPU finished the step.
  /// Some waits for other ranks were not timed, and lie in the other phases.
  bool untimed_waits = false;
  std::vector<Timer> phases;
  bool operator==(const DeviceTime&) const = default;
  static constexpr std::string_view tag = "agent.device_time";
  PROFRUN_FIELDS(ticket, duration, evaluation, host_bound, ago, untimed_waits, phases)
};

/// The program asks to open or close a window.
struct Profile {
  enum class Action { start, stop };

  Action action = Action::start;
  bool operator==(const Profile&) const = default;
  static constexpr std::string_view tag = "profile";
  PROFRUN_FIELDS(action)
};
template <>
inline constexpr std::array<std::string_view, 2> names_of<Profile::Action> = {"start", "stop"};

/// A process has become a rank.
struct Hello {
  int64_t pid = 0;
  std::optional<int64_t> local_ranks;  ///< How many ranks it expects on this node.
  std::optional<int64_t> world_size;
  int64_t restarts = 0;       ///< How often torchrun has started its workers again.
  std::optional<Time> since;  ///< When the process's agent started.
  int64_t pid_namespace = 0;  ///< The PID namespace of `pid`. Zero stands for the launcher's.
  /// The process trains apart from the others, and took this rank because its own was in use.
  bool separate = false;
  std::optional<int64_t> activity;  ///< The address of its Beacon.
  std::optional<uint64_t> thread;   ///< The pthread_t of its training thread.
  bool operator==(const Hello&) const = default;
  static constexpr std::string_view tag = "agent.hello";
  PROFRUN_FIELDS(pid, local_ranks, world_size, restarts, since, pid_namespace, separate, activity,
                 thread)
};

/// The state of a capture window. Each event repeats all that is known, and replaces the last.
struct WindowUpdate {
  WindowState state = WindowState::open;
  std::string id;
  Backend backend = Backend::host;
  std::string reason;  ///< Why this backend was chosen.
  int64_t start = 0;
  std::optional<int64_t> end;  ///< While open, the planned end; then the real one.
  bool partial = false;        ///< Closed before its planned end.
  Seconds overhead{};          ///< How long opening and closing held training up.
  int64_t dropped = 0;         ///< Records that are missing from the trace.
  std::vector<std::string> notes;
  /// How long it has been open. Only for a window that opened before any step, whose process need
  /// not be a rank.
  std::optional<Seconds> duration;
  bool cupti_taken = false;  ///< It has the host backend because another tool held CUPTI.
  /// Its start has waited for a blocked GPU, and so has held other ranks up whatever its backend.
  bool device_blocked = false;
  bool operator==(const WindowUpdate&) const = default;
  static constexpr std::string_view tag = "agent.window";
  PROFRUN_FIELDS(state, id, backend, reason, start, end, partial, overhead, dropped, notes,
                 duration, cupti_taken, device_blocked)
};

/// A warning for the user. An `idle` one says why a process saw no step, and matters only if no
/// other process saw any.
struct Note {
  std::string text;
  bool idle = false;
  bool operator==(const Note&) const = default;
  static constexpr std::string_view tag = "agent.note";
  PROFRUN_FIELDS(text, idle)
};

/// One reading of the rank's GPU through NVML, or why there will be none.
struct Device {
  std::optional<int64_t> memory_used;
  std::optional<int64_t> memory_total;
  std::optional<int64_t> milliwatts;
  std::optional<int64_t> clock_events;
  std::optional<int64_t> megahertz;  ///< The multiprocessors' clock.
  std::optional<int64_t> max_megahertz;
  std::string problem;
  std::optional<int64_t> limit_milliwatts;  ///< The power limit in force.
  std::optional<int64_t> default_limit_milliwatts;
  std::optional<int64_t> ecc_errors;  ///< Uncorrected ones, since the driver was loaded.
  std::optional<int64_t> xid;         ///< An event with this has nothing else, and is no reading.
  bool operator==(const Device&) const = default;
  static constexpr std::string_view tag = "agent.device";
  PROFRUN_FIELDS(memory_used, memory_total, milliwatts, clock_events, megahertz, max_megahertz,
                 problem, limit_milliwatts, default_limit_milliwatts, ecc_errors, xid)
};

/// A process is about to end, normally or with an exception. It need not be a rank.
struct Exit {
  int64_t pid = 0;
  Time at{};
  std::string error;
  std::string traceback;
  int64_t pid_namespace = 0;
  /// The number of ranks on this node, if a launcher started the process as one of them.
  std::optional<int64_t> local_ranks;
  bool operator==(const Exit&) const = default;
  static constexpr std::string_view tag = "agent.exit";
  PROFRUN_FIELDS(pid, at, error, traceback, pid_namespace, local_ranks)
};

/// The agent has begun or ceased to hold up its rank, while it opens or closes a window.
struct CaptureStall {
  bool on = false;
  Time at{};
  bool operator==(const CaptureStall&) const = default;
  static constexpr std::string_view tag = "agent.stall";
  PROFRUN_FIELDS(on, at)
};

/// torch.compile or JAX has compiled a function.
struct Compilation {
  Seconds duration{};
  std::string function;  ///< Empty for a backward pass or for tuning, which follow an earlier one.
  std::string file;
  int line = 0;
  std::string reason;  ///< The guard that failed, if the function had been compiled before.
  bool operator==(const Compilation&) const = default;
  static constexpr std::string_view tag = "agent.compilation";
  PROFRUN_FIELDS(duration, function, file, line, reason)
};

/// Settings and counters of the rank's process, each of which replaces its earlier value.
/// stats/facts.hpp has their names.
struct Facts {
  std::vector<Metric> metrics;
  bool operator==(const Facts&) const = default;
  static constexpr std::string_view tag = "agent.facts";
  PROFRUN_FIELDS(metrics)
};

/// A step of a trial that runs on a thread of its own, beside the one whose steps are the rank's.
struct SideStep {
  int64_t trial = 0;
  std::optional<Seconds> duration;  ///< None for its first.
  std::vector<Metric> metrics;
  bool operator==(const SideStep&) const = default;
  static constexpr std::string_view tag = "agent.side_step";
  PROFRUN_FIELDS(trial, duration, metrics)
};

using Payload = std::variant<Step, Part, Late, DeviceTime, Profile, Hello, WindowUpdate, Note,
                             Device, Exit, CaptureStall, Compilation, Facts, SideStep>;

struct Event {
  std::optional<int> rank;
  Payload payload;
  /// The names of metrics and timers that had no usable value.
  std::vector<std::string> left_out{};
  bool operator==(const Event&) const = default;
};

}  // namespace profrun::protocol
