#include "analysis/trace/idle_time.hpp"

#include <map>

#include "analysis/to_vector.hpp"
#include "analysis/trace/host_waits.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

using namespace std::chrono_literals;
using trace::Span;

/// A host that launches again within this time does nothing but launch.
constexpr auto max_launch_interval = 1ms;
/// Work that starts within this time of its launch has waited for nothing else.
constexpr auto launch_latency = 50us;
/// About as many launches fit into CUDA's queue, so a host can be no further ahead.
constexpr ptrdiff_t queue_length = 1024;
constexpr ptrdiff_t max_sources_of_a_cause = 3;

struct Source {
  IdleReason reason;
  HostActivity activity;
  trace::NameId copy = 0;
  int64_t bytes = -1;

  auto operator<=>(const Source&) const = default;
};

/// Goes through the gaps in order.
class GapJudge {
 public:
  GapJudge(const HostTimeline& host, const Work& work, const std::vector<Nanos>& starts)
      : host_(host),
        work_(work),
        waits_(host, work),
        busy_(to_vector(work, [](const Span* span) { return Interval{span->start, span->end()}; })),
        starts_(starts),
        sums_(starts.size()) {
    for (const Span* span : work) {
      if (const Span* launch = host.launches.of(*span)) launch_ends_.push_back(launch->end());
    }
    std::ranges::sort(launch_ends_);
  }

  void judge(Interval gap, const Span& next) {
    const Span* launch = host_.launches.of(next);
    if (launch == nullptr) return add(gap, {IdleReason::launch_not_traced});
    const bool is_inside_graph =
        launch->start <= gap.start && host_.trace.names[launch->name].ends_with("GraphLaunch");
    if (launch->end() <= gap.start || is_inside_graph)
      return add(gap, {IdleReason::already_launched});
    const Nanos launched = gap.end - launch->end() > launch_latency ? launch->end() : gap.end;
    judge_before_launch({gap.start, launched}, *launch);
    waits_.for_device.split(
        {launched, gap.end},
        [&](Interval part, const HostWait& wait) {
          Source source = source_of(wait);
          source.reason = IdleReason::copy_behind_stalled_work;
          add(part, cause_of(wait.reason) == IdleCause::transfer
                        ? source
                        : Source{IdleReason::already_launched});
        },
        [&](Interval part) { add(part, {IdleReason::already_launched}); });
  }

  [[nodiscard]] std::vector<IdleTime> results() const {
    return to_vector(sums_, [this](const Sums& sums) { return result_of(sums); });
  }

 private:
  using Sums = std::map<Source, Nanos>;

  /// How far ahead of the device the host would have been, had it not waited.
  struct LostLead {
    const HostWait* wait;
    Nanos time;
  };

  [[nodiscard]] Source source_of(const HostWait& wait) const {
    if (wait.reason == IdleReason::profiler) return {wait.reason, {.call = wait.span->name}};
    Source source{wait.reason, host_.around(*wait.span)};
    if (cause_of(wait.reason) == IdleCause::data) source.activity.range = 0;
    if (cause_of(wait.reason) == IdleCause::transfer) {
      source.copy = wait.copy->name;
      source.bytes = wait.copy->bytes;
    }
    return source;
  }

  void add(Interval part, const Source& source) {
    if (part.length() <= Nanos{}) return;
    for (size_t i = 0; i < starts_.size(); ++i) {
      if (part.start >= starts_[i]) sums_[i][source] += part.length();
    }
  }

  void judge_before_launch(Interval time, const Span& launch) {
    const auto to_wait = [&](Interval part, const HostWait& wait) { add(part, source_of(wait)); };
    const auto to_loader = [&](Interval part, const HostWait& wait) {
      use_lost_lead(part, [](Interval, const HostWait&) {});
      to_wait(part, wait);
    };
    const auto to_device_wait = [&](Interval part, const HostWait& wait) {
      // With the GPU idle, cudaFree has nothing to wait for. Libraries also call it to start up.
      const bool is_work = wait.reason == IdleReason::memory_release;
      add(part,
          is_work ? Source{IdleReason::host_work, host_.around(*wait.span)} : source_of(wait));
    };
    const auto unless_profiler = [&](Interval part) {
      waits_.for_profiler.split(part, to_wait,
                                [&](Interval rest) { judge_host_work(rest, launch); });
    };
    waits_.for_loader.split(time, to_loader, [&](Interval part) {
      waits_.for_device.split(part, to_device_wait, unless_profiler);
    });
  }

  /// Gives `take` the start of `time` that earlier waits account for, and returns the rest.
  template <typename Take>
  Interval use_lost_lead(Interval time, const Take& take) {
    for (const auto& all = waits_.for_device.items();
         ended_waits_ < all.size() && all[ended_waits_].end <= time.start;) {
      const HostWait& wait = all[ended_waits_++];
      lost_leads_.push_back({&wait, wait.length() - busy_.uncovered(wait)});
    }
    const auto work_before = [&](Nanos moment) {
      return std::ranges::lower_bound(work_, moment, {}, &Span::start);
    };
    while (time.length() > Nanos{} && !lost_leads_.empty()) {
      LostLead& lead = lost_leads_.back();
      if (work_before(time.start) - work_before(lead.wait->end) > queue_length) {
        lost_leads_.clear();
        break;
      }
      const Nanos used = std::min(lead.time, time.length());
      take(Interval{time.start, time.start + used}, *lead.wait);
      time.start += used;
      lead.time -= used;
      if (lead.time == Nanos{}) lost_leads_.pop_back();
    }
    return time;
  }

  void judge_host_work(Interval time, const Span& launch) {
    Interval rest = use_lost_lead(
        time, [&](Interval part, const HostWait& wait) { add(part, source_of(wait)); });
    if (launch.duration > max_launch_interval && rest.end > launch.start) {
      add({std::max(rest.start, launch.start), rest.end},
          {IdleReason::slow_launch, host_.around(launch)});
      rest.end = launch.start;
    }
    if (rest.length() <= Nanos{}) return;
    const auto later = std::ranges::lower_bound(launch_ends_, launch.end());
    const Nanos launch_before = later != launch_ends_.begin() ? *std::prev(later) : time.start;
    const HostWait* wait =
        ended_waits_ > 0 ? &waits_.for_device.items()[ended_waits_ - 1] : nullptr;
    const bool follows_wait = wait != nullptr && wait->end >= launch_before;
    if (launch.end() - (follows_wait ? wait->end : launch_before) > max_launch_interval) {
      add(rest, {IdleReason::host_work, host_.during(rest, &launch)});
    } else if (follows_wait) {
      add(rest, source_of(*wait));
    } else {
      const HostActivity around = host_.around(launch);
      add(rest, {IdleReason::small_launches, {.range = around.range, .frames = around.frames}});
    }
  }

  [[nodiscard]] std::string text_of(const Source& source) const {
    std::string text = host_.text_of(source.activity);
    if (source.copy == 0) return text;
    const std::string size =
        source.bytes >= 0 ? " of " + bytes_text(static_cast<double>(source.bytes)) : "";
    return host_.trace.names[source.copy] + size + " by " + text;
  }

  [[nodiscard]] IdleTime result_of(const Sums& sums) const {
    std::vector<std::pair<Source, Nanos>> longest(sums.begin(), sums.end());
    std::ranges::stable_sort(longest, std::greater(), [](const auto& each) { return each.second; });
    IdleTime result;
    ByIdleCause<ptrdiff_t> counts;
    for (const auto& [source, time] : longest) {
      const IdleCause cause = cause_of(source.reason);
      result.by_cause[cause] += time;
      if (++counts[cause] <= max_sources_of_a_cause)
        result.sources.push_back(
            {source.reason, text_of(source), host_.place_of(source.activity), time});
    }
    return result;
  }

  const HostTimeline& host_;
  const Work& work_;
  HostWaits waits_;
  Cover<> busy_;
  std::vector<Nanos> launch_ends_;
  size_t ended_waits_ = 0;
  std::vector<LostLead> lost_leads_;
  const std::vector<Nanos>& starts_;
  std::vector<Sums> sums_;  ///< For each of `starts_`.
};

}  // namespace

std::vector<IdleTime> idle_time(const HostTimeline& host, const Work& work,
                                const std::vector<Nanos>& starts) {
  GapJudge judge(host, work, starts);
  Nanos busy_until = work.front()->start;
  for (const Span* span : work) {
    if (span->start > busy_until) judge.judge({busy_until, span->start}, *span);
    busy_until = std::max(busy_until, span->end());
  }
  return judge.results();
}

}  // namespace profrun::analysis
