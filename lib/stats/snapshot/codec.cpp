#include "stats/snapshot/codec.hpp"

#include <sstream>

#include <boost/interprocess/streams/bufferstream.hpp>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/deque.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/set.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>

namespace profrun::stats {

template <typename Type>
struct SnapshotAccess {};

// The members are bound all at once, so this does not compile if one is missing from the list.
#define PROFRUN_MEMBERS(Type, ...)                                           \
  template <>                                                                \
  struct SnapshotAccess<Type> {                                              \
    template <typename Archive>                                              \
    static void visit(Archive& archive, std::type_identity_t<Type>& value) { \
      auto& [__VA_ARGS__] = value;                                           \
      archive(__VA_ARGS__);                                                  \
    }                                                                        \
  };

PROFRUN_MEMBERS(sampler::Frame, file, function, line)
PROFRUN_MEMBERS(protocol::Compilation, duration, function, file, line, reason)
PROFRUN_MEMBERS(protocol::WindowUpdate, state, id, backend, reason, start, end, partial, overhead,
                dropped, notes, duration, is_cupti_taken, was_device_blocked)
PROFRUN_MEMBERS(Distribution, tally, min, max, exact, bins, percentiles)
PROFRUN_MEMBERS(StepTimes::Split, steady, others, first, capturing, later)
PROFRUN_MEMBERS(SteadySteps, count, time, phases, fully_timed_count, fully_timed_phases,
                gauge_totals, contended, sample, hash_limit, slowest)
PROFRUN_MEMBERS(StepTimes, recent, settled, settled_steady, horizon)
PROFRUN_MEMBERS(Series, bins, first, shift)
PROFRUN_MEMBERS(TokenCounts, seen, seen_steps, name, first, last, has_failed_to_rise)
PROFRUN_MEMBERS(MetricStats, last, finite, non_finite, sum, min, max, first_non_finite)
PROFRUN_MEMBERS(StageStats, steps, first_step, last_step, skipped, epoch, total, automatic, times,
                host_times, device_is_cpu, device_timed_steps, untimed_steps,
                steps_with_untimed_waits, steady_steps, host_bound, time_series, busy_series,
                evaluation, samples, sampled_steps, tokens, metrics, ranges, device_phases)
PROFRUN_MEMBERS(Window, update, abandoned, trace, scratch, pipe_steps, first, has_step, opened_at)
PROFRUN_MEMBERS(DeviceStats, readings, peak_memory, total_memory, watts, clock_readings, throttled,
                faults, clock_lost, timed_readings, busy_megahertz, max_megahertz, xids,
                first_ecc_errors, new_ecc_errors, problem)
PROFRUN_MEMBERS(Trend, points, least_gap)
PROFRUN_MEMBERS(MemoryStats, resident, workers, descriptors, gpu_allocated, peak_resident,
                peak_workers, peak_descriptors, descriptor_limit, left, is_left_in_cgroup)
PROFRUN_MEMBERS(WallClock, first_begin, last_end, latest, other_stages, restart_gaps, restarts,
                lost_steps, evaluations, compile_before_steps, compile_in_first_steps,
                compile_in_steps, compile_in_evaluation, compile_after_steps, final_evaluation,
                final_checkpoint, spans, is_restarting, awaits_resumed_step, stages_since_training,
                last_training_step, steps_since_checkpoint)
PROFRUN_MEMBERS(Compilations::Function, latest, count)
PROFRUN_MEMBERS(Compilations, functions, count)
PROFRUN_MEMBERS(Facts, threads, cores, loader_workers, persistent_workers, explicit_collections,
                anomaly_detection, launch_blocking, distributed_debug, gpu_allocated_bytes,
                gpu_peak_allocated_bytes, gpu_peak_reserved_bytes, collectives_per_second,
                collective_bytes_per_second, restored_steps, data_replicas, flops_per_token,
                pace_omits_saving, has_one_channel, runs_on_jax, device_is_cpu, gpu_name, precision,
                tokens_counted_by, flops_counted_by, latest_metrics)
PROFRUN_MEMBERS(Rejections, count, first)
PROFRUN_MEMBERS(Rank, host, node, stages, windows, device, memory, clock, compilations, facts,
                rejections, dropped_events, attempts, has_whole_journal)
PROFRUN_MEMBERS(Disturbances, evaluations, windows, merged)
PROFRUN_MEMBERS(SampleTable, weights)
PROFRUN_MEMBERS(SamplesByStep, stacks, first_step, shift)
PROFRUN_MEMBERS(StackSamples, tree, ranks, by_step, problems)
PROFRUN_MEMBERS(CaptureStalls, stalls)
PROFRUN_MEMBERS(Run, header, ending, ranks, disturbances, slow_spells, automatic_series, own_series,
                validation_series, samples, notes, idle_cause, unknown_events, unknown_names,
                capture_stalls, has_orders_at_once, has_separate_trainings, is_whole_job,
                missing_launchers, damaged_journals, world_size)
PROFRUN_MEMBERS(SnapshotHead, journal, ranks, disturbances)

// A type without pointers is copied as it lies in memory.
#define PROFRUN_BYTES(Type)                                                  \
  template <>                                                                \
  struct SnapshotAccess<Type> {                                              \
    static_assert(std::is_trivially_copyable_v<Type>);                       \
    template <typename Archive>                                              \
    static void visit(Archive& archive, std::type_identity_t<Type>& value) { \
      archive(cereal::binary_data(&value, sizeof value));                    \
    }                                                                        \
  };

PROFRUN_BYTES(StepRecord)
PROFRUN_BYTES(Series::Bin)
PROFRUN_MEMBERS(Tally, count, total)
PROFRUN_MEMBERS(StepId, attempt, lap, stage, step)
PROFRUN_MEMBERS(Horizon, id, key)
PROFRUN_MEMBERS(Moment, position, stage, step)
PROFRUN_MEMBERS(RangeStats, calls, total, is_phase, steady)
PROFRUN_MEMBERS(TokenCounts::Reading, step, total)
PROFRUN_MEMBERS(Window::PipeStep, step, start, duration)
PROFRUN_BYTES(Trend::Point)
PROFRUN_MEMBERS(WallClock::Span, use, start, end)
PROFRUN_MEMBERS(SlowSpell, rank, first, last, time, median, window_steps)
PROFRUN_MEMBERS(SampleKey, stack, role, part, gil, phase)
PROFRUN_BYTES(SampleWeight)
PROFRUN_MEMBERS(CaptureStalls::Stall, rank, began, ended)
PROFRUN_MEMBERS(Fingerprint, size, checksum)

}  // namespace profrun::stats

namespace cereal {

using profrun::stats::SnapshotAccess;

template <typename Archive, typename Type>
auto serialize(Archive& archive, Type& value)
    -> decltype(SnapshotAccess<Type>::visit(archive, value)) {
  SnapshotAccess<Type>::visit(archive, value);
}

template <typename Value>
void save(BinaryOutputArchive& archive, const profrun::stats::ByName<Value>& values) {
  archive(values.size());
  for (const auto& [name, value] : values) archive(name, value);
}

template <typename Value>
void load(BinaryInputArchive& archive, profrun::stats::ByName<Value>& values) {
  size_t count = 0;
  for (archive(count); count > 0; --count) {
    std::string name;
    archive(name);
    archive(values[name]);
  }
}

inline void save(BinaryOutputArchive& archive, const profrun::sampler::CallTree& tree) {
  archive(tree.frames.size(), tree.size());
  for (uint32_t frame = 1; frame < tree.frames.size(); ++frame) archive(tree.frames[frame]);
  for (uint32_t node = 1; node < tree.size(); ++node) archive(tree[node].parent, tree[node].frame);
}

inline void load(BinaryInputArchive& archive, profrun::sampler::CallTree& tree) {
  size_t frames = 0;
  size_t nodes = 0;
  archive(frames, nodes);
  for (profrun::sampler::Frame frame; frames > 1; --frames) {
    archive(frame);
    tree.frames.intern(frame);
  }
  for (profrun::sampler::CallTree::Node node; nodes > 1; --nodes) {
    archive(node.parent, node.frame);
    if (node.parent >= tree.size() || node.frame >= tree.frames.size())
      throw Exception("a stack refers to one that is not there");
    tree.child(node.parent, node.frame);
  }
}

template <typename Entry>
concept JournalEntry =
    std::is_same_v<Entry, profrun::store::Header> || std::is_same_v<Entry, profrun::store::Ending>;

template <JournalEntry Entry>
void save(BinaryOutputArchive& archive, const Entry& entry) {
  archive(profrun::store::to_line(entry));
}

template <JournalEntry Entry>
void load(BinaryInputArchive& archive, Entry& entry) {
  std::string line;
  archive(line);
  const auto read = profrun::store::entry_from_line(line);
  if (!read) throw Exception("an entry is damaged");
  entry = std::get<Entry>(*read);
}

}  // namespace cereal

namespace profrun::stats::codec {
namespace {

template <typename... Values>
std::string write(const Values&... values) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive archive(bytes);
  archive(values...);
  return std::move(bytes).str();
}

template <typename... Values>
void read(std::string_view bytes, Values&... values) {
  boost::interprocess::ibufferstream stream(bytes.begin(), bytes.size());
  cereal::BinaryInputArchive archive(stream);
  archive(values...);
}

}  // namespace

std::string to_bytes(const SnapshotHead& head) { return write(head); }

std::string to_bytes(const LauncherRun& launcher) {
  const auto& [path, header, ending, ranks, is_damaged, problem] = launcher.ends;
  return write(header, ending, ranks, is_damaged, problem, launcher.run);
}

void from_bytes(std::string_view bytes, SnapshotHead& head) { read(bytes, head); }

void from_bytes(std::string_view bytes, LauncherRun& launcher) {
  auto& [path, header, ending, ranks, is_damaged, problem] = launcher.ends;
  read(bytes, header, ending, ranks, is_damaged, problem, launcher.run);
}

}  // namespace profrun::stats::codec
