#include "store/entries.hpp"

#include "protocol/json_fields.hpp"
#include "store/secrets.hpp"

namespace profrun::store {
namespace {

/// A Sample as the journal has it.
struct SampleRow {
  int rank = 0;
  Role role{};
  sampler::Gil gil{};
  sampler::NodeId stack = 0;
  double step = 0;  ///< It may be negative.
  std::string phase;
  int is_evaluating = 0;
  int count = 0;
  std::chrono::microseconds time{};
  static constexpr bool is_row = true;
  PROFRUN_FIELDS(rank, role, gil, stack, step, phase, is_evaluating, count, time)
};

/// Brings what earlier releases wrote to today's form, and refuses what cannot be used.
void upgrade(Header& header) {
  header.command = Secrets(header.command).masked_command();
  if (header.launcher < 0) header.launcher.reset();
  if (!(header.capture_slow > 0)) header.capture_slow.reset();
  // The filename becomes part of the paths of reports.
  if (header.pipe_ranks.empty() || header.filename.find('/') != std::string::npos)
    throw std::invalid_argument("not a header");
}

/// In the failures of earlier releases, a frame's line came last.
std::vector<protocol::JsonNode> with_lines_first(const protocol::JsonNode& root) {
  using Type = protocol::JsonNode::Type;
  std::vector<protocol::JsonNode> nodes(&root, &root + root.extent);
  for (auto node = nodes.begin(); node != nodes.end(); ++node) {
    if (node->type == Type::array && node->extent == 4 && node[1].type == Type::string &&
        node[3].type == Type::number)
      std::rotate(node + 1, node + 3, node + 4);
  }
  return nodes;
}

void upgrade(Ending& ending, const protocol::JsonNode* failure) {
  if (!ending.failure || failure == nullptr) return;
  if (failure->find("cause") == nullptr) ending.failure->cause.ranks = {ending.failure->rank};
  for (std::vector<int>* ranks :
       {&ending.failure->cause.ranks, &ending.failure->absent_ranks, &ending.failure->later_ranks})
    std::erase_if(*ranks, [](int rank) { return rank < 0 || rank >= protocol::rank_limit; });
}

}  // namespace

void write_value(protocol::LineBuilder& line, const Sample& sample) {
  const auto& [step, phase, is_evaluating] = sample.activity;
  protocol::write_value(
      line, SampleRow{sample.rank, sample.role, sample.gil, sample.stack, static_cast<double>(step),
                      std::string(phase ? protocol::name_of(*phase) : ""), is_evaluating ? 1 : 0,
                      static_cast<int>(sample.count), std::chrono::round<Time>(sample.time)});
}

void read_value(const protocol::JsonNode& json, Sample& sample) {
  SampleRow row;
  protocol::read_value(json, row);
  if (row.rank < 0 || row.rank >= protocol::rank_limit || row.role > Role::worker ||
      row.gil > sampler::Gil::released ||
      !(row.step >= Sample::unknown_step && row.step < protocol::step_limit) || row.count < 0)
    throw std::invalid_argument("not a sample");
  const protocol::Activity activity{static_cast<int64_t>(row.step),
                                    protocol::from_name<protocol::Phase>(row.phase),
                                    row.is_evaluating == 1};
  sample = {row.rank, row.role, row.gil, row.stack, activity, row.count, row.time};
}

std::string to_line(const Entry& entry) {
  return std::visit([](const auto& each) { return protocol::to_json(each); }, entry);
}

std::optional<Entry> entry_from_line(std::string_view line) try {
  protocol::JsonLine json;
  if (line.size() > longest_entry || json.parse(line)) return std::nullopt;
  const protocol::JsonNode* failure = json.root().find("failure");
  Entry entry = failure != nullptr
                    ? protocol::from_json<Entry>(with_lines_first(json.root()).front())
                    : protocol::from_json<Entry>(json.root());
  if (auto* header = std::get_if<Header>(&entry)) upgrade(*header);
  if (auto* ending = std::get_if<Ending>(&entry)) upgrade(*ending, failure);
  return entry;
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

}  // namespace profrun::store
