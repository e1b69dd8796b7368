#include "protocol/encoder.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "protocol/line_builder.hpp"

namespace profrun::protocol {
namespace {

using Write = std::function<void(std::string_view)>;

void add_metrics(LineBuilder& line, const std::vector<Metric>& metrics) {
  if (metrics.empty()) return;
  line.key("metrics").punctuation('{');
  for (const Metric& metric : metrics) {
    line.name(metric.name);
    if (const auto* number = std::get_if<double>(&metric.value)) {
      line.number(*number);
    } else {
      line.string(std::get<std::string>(metric.value));
    }
  }
  line.punctuation('}');
}

void add_timers(LineBuilder& line, const std::vector<Timer>& timers) {
  for (const auto& [group, kind] : timer_groups) {
    bool opened = false;
    for (const Timer& timer : timers) {
      if (timer.kind != kind) continue;
      if (!std::exchange(opened, true)) line.key(group).punctuation('{');
      line.name(timer.name).punctuation('[');
      line.whole(timer.calls);
      line.whole(std::llround(timer.total.count() * 1e9));
      line.punctuation(']');
    }
    if (opened) line.punctuation('}');
  }
}

/// Removes the second half of `items`, and gives it.
template <typename Item>
std::vector<Item> split_off(std::vector<Item>& items) {
  std::vector<Item> rest(items.begin() + static_cast<ptrdiff_t>(items.size() / 2), items.end());
  items.resize(items.size() / 2);
  return rest;
}

struct Encoder {
  int rank;
  const Write& write;

  /// For events that always fit a line, because their strings are cut.
  void send(LineBuilder& line) const {
    const auto text = line.finish();
    if (!text) throw std::length_error("an event is too long for the pipe");
    write(*text);
  }

  void operator()(const Step& step) const {
    LineBuilder line("step", rank);
    line.whole_if("step", step.step);
    if (step.stage != Stage::fit) line.key("stage").string(name_of(step.stage));
    line.whole_if("epoch", step.epoch);
    line.whole_if("total", step.total);
    line.flag_if("skipped", step.skipped);
    if (step.duration) line.key("duration").seconds(*step.duration);
    add_metrics(line, step.metrics);
    const AgentFields agent = step.agent.value_or(AgentFields{});
    line.key("agent").punctuation('{');
    line.flag_if("auto", agent.automatic);
    line.count_if("late", agent.late);
    line.count_if("dropped", agent.dropped);
    line.whole_if("samples", agent.samples);
    line.whole_if("tokens", agent.tokens);
    line.count_if("lap", agent.lap);
    line.whole_if("ticket", agent.ticket);
    line.flag_if("on_device", agent.on_device);
    if (agent.evaluation > Seconds{}) line.key("evaluation").number(agent.evaluation.count());
    if (agent.ago > Seconds{}) line.key("ago").seconds(agent.ago);
    if (const auto& cpu = agent.cpu) {
      line.key("cpu").punctuation('[');
      for (const auto time : {cpu->running, cpu->queued, cpu->probe}) line.whole(time.count());
      line.punctuation(']');
    }
    add_timers(line, step.timers);
    line.punctuation('}');
    if (const auto text = line.finish()) return write(*text);
    // Too long: the metrics and timers go ahead of the step.
    Step bare = step;
    (*this)(Part{std::exchange(bare.metrics, {}), std::exchange(bare.timers, {})});
    (*this)(bare);
  }

  void operator()(const Part& part) const {
    LineBuilder line("agent.part", rank);
    if (part.stage) line.key("stage").string(name_of(*part.stage));
    line.count_if("dropped", part.dropped);
    add_metrics(line, part.metrics);
    add_timers(line, part.timers);
    if (const auto text = line.finish()) return write(*text);
    // Too long: send it as two parts. A single item always fits, so the recursion ends.
    Part first = part;
    Part second{.stage = part.stage};
    if (!first.metrics.empty() && !first.timers.empty()) {
      second.timers = std::exchange(first.timers, {});
    } else {
      second.metrics = split_off(first.metrics);
      second.timers = split_off(first.timers);
    }
    (*this)(first);
    (*this)(second);
  }

  void operator()(const Late& late) const {
    LineBuilder line("agent.late", rank);
    line.key("stage").string(name_of(late.stage));
    line.key("step").whole(late.step);
    line.whole_if("ticket", late.ticket);
    add_metrics(line, late.metrics);
    send(line);
  }

  void operator()(const DeviceTime& time) const {
    LineBuilder line("agent.device_time", rank);
    line.key("ticket").whole(time.ticket);
    if (time.duration) line.key("duration").seconds(*time.duration);
    if (time.evaluation > Seconds{}) line.key("evaluation").seconds(time.evaluation);
    line.key("host_bound").seconds(time.host_bound);
    line.key("ago").seconds(time.ago);
    line.flag_if("untimed_waits", time.has_untimed_waits);
    add_timers(line, time.phases);
    send(line);
  }

  void operator()(const Profile& profile) const {
    LineBuilder line("profile", rank);
    line.key("action").string(profile.start ? "start" : "stop");
    send(line);
  }

  void operator()(const Hello& hello) const {
    LineBuilder line("agent.hello", rank);
    line.key("pid").whole(hello.pid);
    line.whole_if("local_ranks", hello.local_ranks);
    line.whole_if("world_size", hello.world_size);
    line.count_if("restarts", hello.restarts);
    line.whole_if("since", hello.since);
    line.count_if("pid_namespace", hello.pid_namespace);
    line.flag_if("separate", hello.is_separate);
    line.whole_if("activity", hello.activity);
    send(line);
  }

  void operator()(const WindowUpdate& window) const {
    LineBuilder line("agent.window", rank);
    line.key("state").string(name_of(window.state));
    line.key("id").string(window.id);
    line.key("backend").string(name_of(window.backend));
    line.key("reason").string(window.reason, max_name_bytes);
    line.key("start").whole(window.start);
    line.whole_if("end", window.end);
    line.flag_if("partial", window.partial);
    line.flag_if("cupti_taken", window.is_cupti_taken);
    line.flag_if("device_blocked", window.was_device_blocked);
    line.key("overhead").number(window.overhead.count());
    line.count_if("dropped", window.dropped);
    if (window.duration) line.key("duration").number(window.duration->count());
    line.key("notes").punctuation('[');
    for (const std::string& note : window.notes) {
      line.string(note, std::max<size_t>(max_string_bytes / window.notes.size(), 16));
    }
    line.punctuation(']');
    send(line);
  }

  void operator()(const Device& device) const {
    LineBuilder line("agent.device", rank);
    line.whole_if("memory_used", device.memory_used);
    line.whole_if("memory_total", device.memory_total);
    line.whole_if("milliwatts", device.milliwatts);
    line.whole_if("clock_events", device.clock_events);
    line.whole_if("megahertz", device.megahertz);
    line.whole_if("max_megahertz", device.max_megahertz);
    line.whole_if("limit_milliwatts", device.limit_milliwatts);
    line.whole_if("default_limit_milliwatts", device.default_limit_milliwatts);
    line.whole_if("ecc_errors", device.ecc_errors);
    line.whole_if("xid", device.xid);
    line.key("problem").string(device.problem);
    send(line);
  }

  void operator()(const Exit& exit) const {
    LineBuilder line("agent.exit", rank);
    line.key("pid").whole(exit.pid);
    line.key("at").whole(exit.at);
    line.count_if("pid_namespace", exit.pid_namespace);
    line.whole_if("local_ranks", exit.local_ranks);
    line.key("error").string(exit.error, max_name_bytes);
    line.key("traceback").string(exit.traceback, max_string_bytes + 400);
    send(line);
  }

  void operator()(const Stall& stall) const {
    LineBuilder line("agent.stall", rank);
    line.flag_if("on", stall.on);
    line.key("at").whole(stall.at);
    send(line);
  }

  void operator()(const Compilation& compilation) const {
    LineBuilder line("agent.compilation", rank);
    line.key("duration").seconds(compilation.duration);
    line.key("function").string(compilation.function, max_name_bytes);
    line.key("file").string(compilation.file, max_name_bytes);
    line.key("line").whole(compilation.line);
    line.key("reason").string(compilation.reason, max_name_bytes);
    send(line);
  }

  void operator()(const Facts& facts) const {
    LineBuilder line("agent.facts", rank);
    add_metrics(line, facts.values);
    send(line);
  }

  void operator()(const Note& note) const {
    LineBuilder line("agent.note", rank);
    line.key("text").string(note.text);
    line.flag_if("idle", note.idle);
    send(line);
  }
};

}  // namespace

void encode(int rank, const Payload& payload, const Write& write) {
  std::visit(Encoder{rank, write}, payload);
}

}  // namespace profrun::protocol
