#include "store/entries.hpp"

#include <nlohmann/json.hpp>

#include "store/failure_json.hpp"
#include "store/readings_json.hpp"
#include "store/secrets.hpp"
#include "sys/text.hpp"

namespace profrun::store {
namespace {

using Json = nlohmann::json;

Json describe(const Header& header) {
  return {{"entry", "header"},
          {"run_id", header.run_id},
          {"command", header.command},
          {"host", header.host},
          {"node", header.node},
          {"scratch", header.scratch},
          {"started", header.started.count()},
          {"filename", header.filename},
          {"gzip", header.gzip},
          {"adapters", header.adapters},
          {"settings", Json::parse(protocol::to_json_text(header.settings))},
          {"pipe_ranks", header.pipe_ranks},
          {"spawned_ranks", header.spawned_ranks},
          {"launchers", header.launchers},
          {"launcher", header.launcher.value_or(-1)},
          {"capture_slow", header.capture_slow.value_or(0)},
          {"exit_after_window", header.exit_after_window},
          {"strict", header.strict},
          {"fail_if", header.fail_if}};
}

Header read_header(const Json& json) {
  // Earlier releases wrote the command without masking its secrets.
  const Secrets command(json.at("command").get<std::vector<std::string>>());
  Header header{.run_id = json.at("run_id"),
                .command = command.masked_command(),
                .host = json.at("host"),
                .node = json.value("node", ""),
                .scratch = json.at("scratch"),
                .started = Time(json.at("started").get<int64_t>()),
                .filename = json.at("filename"),
                .gzip = json.at("gzip"),
                .adapters = json.at("adapters"),
                .settings = protocol::settings_from_json_text(json.at("settings").dump()),
                .pipe_ranks = json.at("pipe_ranks").get<std::vector<int>>(),
                .spawned_ranks = json.at("spawned_ranks"),
                .launchers = json.at("launchers"),
                .exit_after_window = json.value("exit_after_window", false),
                .strict = json.value("strict", false),
                .fail_if = json.value("fail_if", std::vector<std::string>())};
  if (const double factor = json.value("capture_slow", 0.0); factor > 0)
    header.capture_slow = factor;
  if (const int index = json.at("launcher"); index >= 0) header.launcher = index;
  // The filename becomes part of the paths of reports.
  if (header.pipe_ranks.empty() || header.filename.find('/') != std::string::npos ||
      header.started < Time{}) {
    throw std::invalid_argument("not a header");
  }
  return header;
}

Json describe(const protocol::Order& order) {
  Json json = {{"entry", "order"}, {"ranks", order.ranks.text()}};
  if (order.start) json["start"] = *order.start;
  if (order.end) json["end"] = *order.end;
  if (order.at_once != protocol::Order::AtOnce::none) json["at_once"] = order.at_once;
  return json;
}

protocol::Order read_order(const Json& json) {
  protocol::Order order{.ranks = protocol::RankSet::parse(json.at("ranks").get<std::string>())};
  if (json.contains("start")) order.start = json["start"].get<int64_t>();
  if (json.contains("end")) order.end = json["end"].get<int64_t>();
  order.at_once = json.value("at_once", order.at_once);
  return order;
}

Json describe(const Reporting& reporting) { return {{"entry", "reporting"}, {"on", reporting.on}}; }

Json describe(const PeerWindow& window) {
  return {{"entry", "peer_window"},
          {"attempt", window.attempt},
          {"lap", window.lap},
          {"first", window.first},
          {"last", window.last}};
}

Json describe(const PeerEvaluation& evaluation) {
  return {
      {"entry", "peer_evaluation"}, {"key", evaluation.key}, {"seconds", evaluation.time.count()}};
}

Json describe(const Ending& ending) {
  Json json = {{"entry", "ending"},
               {"exit_code", ending.exit_code},
               {"complete", ending.complete},
               {"stopped_after_window", ending.stopped_after_window}};
  if (ending.failure) json["failure"] = store::describe(*ending.failure);
  return json;
}

Ending read_ending(const Json& json) {
  Ending ending{.exit_code = json.at("exit_code"),
                .complete = json.at("complete"),
                .stopped_after_window = json.value("stopped_after_window", false)};
  if (json.contains("failure")) ending.failure = read_failure(json["failure"]);
  return ending;
}

}  // namespace

std::string to_line(const Entry& entry) {
  const Json json = std::visit([](const auto& each) { return describe(each); }, entry);
  return "\n" + json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::optional<Entry> entry_from_line(std::string_view line) {
  if (line.size() > longest_entry || sys::nesting_depth(line) > deepest_entry) return std::nullopt;
  try {
    const Json json = Json::parse(line);
    const Json& kind = json.at("entry");
    if (kind == "header") return read_header(json);
    if (kind == "order") return read_order(json);
    if (kind == "reporting") return Reporting{json.at("on")};
    if (kind == "ending") return read_ending(json);
    if (kind == "samples") return read_samples(json);
    if (kind == "memory") return read_memory(json);
    if (kind == "peer_window")
      return PeerWindow{json.at("attempt"), json.at("lap"), json.at("first"), json.at("last")};
    if (kind == "peer_evaluation")
      return PeerEvaluation{json.at("key"), protocol::Seconds(json.at("seconds").get<double>())};
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace profrun::store
