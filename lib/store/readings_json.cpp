#include "store/readings_json.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

namespace profrun::store {
namespace {

using Json = nlohmann::json;

constexpr int64_t quantity_limit = int64_t{1} << 56U;

template <typename Number = int64_t>
Number whole(const Json& json, int64_t limit = quantity_limit, int64_t least = 0) {
  const auto number = json.is_number_integer() ? json.get<int64_t>() : limit;
  if (number < least || number >= limit) throw std::out_of_range("a number is out of range");
  return static_cast<Number>(number);
}

/// [rank, role, GIL, stack, step, phase, is evaluating, count, microseconds]
Json row_of(const Sample& sample) {
  const protocol::Activity& activity = sample.activity;
  return {sample.rank,
          sample.role,
          sample.gil,
          sample.stack,
          activity.step,
          activity.phase ? protocol::name_of(*activity.phase) : "",
          activity.is_evaluating ? 1 : 0,
          sample.count,
          std::llround(sample.time.count() * 1e6)};
}

Sample sample_in(const Json& row) {
  return {whole<int>(row.at(0), protocol::rank_limit),
          whole<Role>(row.at(1), static_cast<int64_t>(Role::worker) + 1),
          whole<sampler::Gil>(row.at(2), static_cast<int64_t>(sampler::Gil::released) + 1),
          whole<sampler::NodeId>(row.at(3), UINT32_MAX),
          {whole(row.at(4), protocol::step_limit, Sample::unknown_step),
           protocol::from_name<protocol::Phase>(row.at(5).get<std::string>()), row.at(6) == 1},
          whole(row.at(7), INT32_MAX),
          std::chrono::microseconds(whole(row.at(8)))};
}

}  // namespace

Json describe(const Samples& samples) {
  Json json = {{"entry", "samples"},          {"first_frame", samples.first_frame},
               {"frames", Json::array()},     {"first_node", samples.first_node},
               {"nodes", Json::array()},      {"samples", Json::array()},
               {"problems", samples.problems}};
  for (const sampler::Frame& frame : samples.frames)
    json["frames"].push_back({frame.line, frame.file, frame.function});
  for (const sampler::CallTree::Node& node : samples.nodes)
    json["nodes"].push_back({node.parent, node.frame});
  for (const Sample& sample : samples.samples) json["samples"].push_back(row_of(sample));
  return json;
}

Samples read_samples(const Json& json) {
  Samples samples{.first_frame = whole<size_t>(json.at("first_frame")),
                  .first_node = whole<size_t>(json.at("first_node")),
                  .problems = json.at("problems").get<std::vector<std::string>>()};
  for (const Json& row : json.at("frames"))
    samples.frames.push_back({row.at(1), row.at(2), whole<int>(row.at(0), INT32_MAX, INT32_MIN)});
  for (const Json& row : json.at("nodes")) {
    samples.nodes.push_back({whole<sampler::NodeId>(row.at(0), UINT32_MAX),
                             whole<sampler::FrameId>(row.at(1), UINT32_MAX)});
  }
  for (const Json& row : json.at("samples")) samples.samples.push_back(sample_in(row));
  return samples;
}

Json describe(const Memory& memory) {
  Json json = {{"entry", "memory"}, {"ranks", Json::array()}};
  for (const RankMemory& each : memory.ranks) {
    json["ranks"].push_back({each.rank, each.resident, each.peak_resident, each.workers,
                             each.descriptors, each.descriptor_limit});
  }
  if (memory.left) json[memory.is_left_in_cgroup ? "left_in_cgroup" : "left"] = *memory.left;
  return json;
}

Memory read_memory(const Json& json) {
  Memory memory{.is_left_in_cgroup = json.contains("left_in_cgroup")};
  if (const auto left = json.find(memory.is_left_in_cgroup ? "left_in_cgroup" : "left");
      left != json.end()) {
    memory.left = whole(*left);
  }
  for (const Json& row : json.at("ranks")) {
    memory.ranks.push_back({whole<int>(row.at(0), protocol::rank_limit), whole(row.at(1)),
                            whole(row.at(2)), whole(row.at(3)), whole(row.at(4)),
                            whole(row.at(5))});
  }
  return memory;
}

}  // namespace profrun::store
