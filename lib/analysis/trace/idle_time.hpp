#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/trace/host_timeline.hpp"

/// Why a GPU had no work.
namespace profrun::analysis {

enum class IdleCause : uint8_t { data, sync, transfer, launch, host, other };

inline constexpr auto idle_cause_names =
    std::to_array<std::string_view>({"data", "sync", "transfer", "launch", "host", "other"});

template <typename Value>
struct ByIdleCause {
  std::array<Value, idle_cause_names.size()> values{};

  Value& operator[](IdleCause cause) { return values[static_cast<size_t>(cause)]; }
  const Value& operator[](IdleCause cause) const { return values[static_cast<size_t>(cause)]; }
  PROFRUN_FIELDS(values)
};

inline constexpr std::array idle_causes = {IdleCause::data,   IdleCause::sync, IdleCause::transfer,
                                           IdleCause::launch, IdleCause::host, IdleCause::other};

constexpr std::string_view name_of(IdleCause cause) {
  return idle_cause_names[static_cast<size_t>(cause)];
}

/// The variants of the causes that call for different advice, in the order of their causes.
enum class IdleReason : uint8_t {
  loader,
  loader_start,
  loader_without_workers,
  loader_with_workers,
  value_read,
  synchronize,
  memory_release,
  upload,
  pageable_upload,
  pinned_upload,
  download,
  pinned_download,
  copy_behind_stalled_work,
  small_launches,
  host_work,
  slow_launch,
  already_launched,
  launch_not_traced,
  profiler,
};

constexpr IdleCause cause_of(IdleReason reason) {
  if (reason < IdleReason::value_read) return IdleCause::data;
  if (reason < IdleReason::upload) return IdleCause::sync;
  if (reason < IdleReason::small_launches) return IdleCause::transfer;
  if (reason == IdleReason::small_launches) return IdleCause::launch;
  return reason < IdleReason::already_launched ? IdleCause::host : IdleCause::other;
}

/// The idle time of one reason at one place.
struct IdleSource {
  IdleReason reason = IdleReason::host_work;
  std::string activity;  ///< Such as "cudaStreamSynchronize in aten::item"; may be empty.
  sampler::Frame place;  ///< Its file is empty if it is not known.
  trace::Nanos time{};
  PROFRUN_FIELDS(reason, activity, place, time)
};

struct IdleTime {
  ByIdleCause<trace::Nanos> by_cause;
  std::vector<IdleSource> sources;  ///< The longest few of each cause, the longest first.
  PROFRUN_FIELDS(by_cause, sources)
};

/// Gives a cause to every moment in which no device had work. docs/traces.md has the rules.
/// The result has the time from each of `starts` on, which lie in no gap.
std::vector<IdleTime> idle_time(const HostTimeline& host, const Work& work,
                                const std::vector<Nanos>& starts);

}  // namespace profrun::analysis
