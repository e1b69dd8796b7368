#include "launch/control/messages.hpp"

#include <nlohmann/json.hpp>

#include "sys/text.hpp"

namespace profrun::sampler {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, file, line, function)
}

namespace profrun::analysis {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RecordedState, is_recorded, is_pending, is_root)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankGroup, stack, condition, state, has_given_up, ranks, step,
                                   is_done)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DescribedGroup, group, source, helper_lines)

}  // namespace profrun::analysis

namespace profrun::launch {
namespace {

using analysis::RankStatus;
using Json = nlohmann::json;

template <typename Value>
void put(Json& json, const char* name, const std::optional<Value>& value) {
  if (value) json[name] = *value;
}

template <typename Value>
std::optional<Value> get(const Json& json, const char* name) {
  const auto found = json.find(name);
  if (found == json.end() || found->is_null()) return std::nullopt;
  return found->get<Value>();
}

std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json describe(const RankStatus& rank) {
  Json json = {{"rank", rank.rank}, {"steps", rank.steps}, {"last_step", rank.last_step}};
  put(json, "total", rank.total);
  put(json, "step_time", rank.step_time);
  put(json, "samples_per_second", rank.samples_per_second);
  put(json, "consumed_samples", rank.consumed_samples);
  put(json, "time_left", rank.time_left);
  if (rank.is_capturing) json["capturing_since"] = rank.capturing_since;
  return json;
}

RankStatus read_rank(const Json& json) {
  return {.rank = json.at("rank"),
          .steps = json.at("steps"),
          .last_step = json.at("last_step"),
          .total = get<int64_t>(json, "total"),
          .step_time = get<double>(json, "step_time"),
          .samples_per_second = get<double>(json, "samples_per_second"),
          .consumed_samples = get<int64_t>(json, "consumed_samples"),
          .time_left = get<double>(json, "time_left"),
          .is_capturing = json.contains("capturing_since"),
          .capturing_since = json.value("capturing_since", int64_t{0})};
}

Json parse_message(const std::string& line) {
  if (sys::nesting_depth(line) > 64) throw std::runtime_error("it is nested more than 64 deep");
  return Json::parse(line);
}

}  // namespace

std::string to_line(const Request& request) {
  Json json = {{"action", request.action}, {"id", request.id}};
  put(json, "ranks", request.ranks);
  put(json, "delay_iterations", request.delay_iterations);
  put(json, "max_iterations", request.max_iterations);
  put(json, "duration", request.duration);
  put(json, "at_step", request.at_step);
  return line_of(json);
}

Request request_from(const std::string& line) {
  const Json json = parse_message(line);
  return {.action = json.at("action"),
          .ranks = get<std::string>(json, "ranks"),
          .delay_iterations = get<int64_t>(json, "delay_iterations"),
          .max_iterations = get<int64_t>(json, "max_iterations"),
          .duration = get<double>(json, "duration"),
          .at_step = get<int64_t>(json, "at_step"),
          .id = json.value("id", "")};
}

std::string to_line(const LauncherState& state) {
  Json ranks = Json::array();
  for (const RankStatus& rank : state.ranks) ranks.push_back(describe(rank));
  return line_of({{"node", state.node},
                  {"ranks", std::move(ranks)},
                  {"start_up", state.start_up},
                  {"pending", state.pending},
                  {"is_busy", state.is_busy},
                  {"has_steps", state.has_steps},
                  {"next_step", state.next_step},
                  {"peak_rate", state.peak_rate},
                  {"mean_rate", state.mean_rate}});
}

LauncherState state_from(const std::string& line) {
  const Json json = parse_message(line);
  LauncherState state{.node = json.at("node"),
                      .start_up = json.at("start_up"),
                      .pending = json.at("pending"),
                      .is_busy = json.at("is_busy"),
                      .has_steps = json.at("has_steps"),
                      .next_step = json.at("next_step"),
                      .peak_rate = json.at("peak_rate"),
                      .mean_rate = json.at("mean_rate")};
  for (const Json& rank : json.at("ranks")) state.ranks.push_back(read_rank(rank));
  return state;
}

std::string to_line(const analysis::HangDiagnosis& diagnosis) {
  return line_of({{"groups", diagnosis.groups}, {"waits", diagnosis.waits}});
}

analysis::HangDiagnosis diagnosis_from(const std::string& line) {
  const Json json = parse_message(line);
  analysis::HangDiagnosis diagnosis;
  json.at("groups").get_to(diagnosis.groups);
  json.at("waits").get_to(diagnosis.waits);
  std::erase_if(diagnosis.groups, [](const auto& each) { return each.group.ranks.empty(); });
  return diagnosis;
}

}  // namespace profrun::launch
