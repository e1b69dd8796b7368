#include "protocol/rank_set.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <stdexcept>

#include "protocol/event.hpp"

namespace profrun::protocol {
namespace {

std::string_view stripped(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

int required_rank(std::string_view text) {
  const auto rank = parse_whole(stripped(text));
  if (!rank || *rank < 0) throw std::invalid_argument("write ranks as 0,1 or 0-3,8 or all");
  if (*rank >= rank_limit) throw std::invalid_argument("a rank must be below 1048576");
  return static_cast<int>(*rank);
}

}  // namespace

std::optional<int64_t> parse_whole(std::string_view text) {
  int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || stop != text.end()) return std::nullopt;
  return value;
}

RankSet RankSet::parse(std::string_view text) {
  RankSet set;
  text = stripped(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  set.all_ = text == "all";
  for (size_t from = 0; !set.all_ && from <= text.size();) {
    const std::string_view item = text.substr(from, text.find(',', from) - from);
    from += item.size() + 1;
    const size_t dash = item.find('-');
    const int first = required_rank(item.substr(0, dash));
    const int last = dash == std::string_view::npos ? first : required_rank(item.substr(dash + 1));
    if (last < first) throw std::invalid_argument(std::string(item) + " runs backwards");
    set.runs_.emplace_back(first, last);
  }
  set.normalize();
  return set;
}

RankSet RankSet::of(const std::vector<int>& ranks) {
  RankSet set;
  for (const int rank : ranks) set.runs_.emplace_back(rank, rank);
  set.normalize();
  return set;
}

void RankSet::normalize() {
  std::ranges::sort(runs_);
  std::vector<std::pair<int, int>> merged;
  for (const auto& run : runs_) {
    if (!merged.empty() && run.first <= merged.back().second + 1) {
      merged.back().second = std::max(merged.back().second, run.second);
    } else {
      merged.push_back(run);
    }
  }
  runs_ = std::move(merged);
}

bool RankSet::contains(int rank) const {
  return all_ || std::ranges::any_of(runs_, [&](const auto& run) {
           return run.first <= rank && rank <= run.second;
         });
}

std::vector<int> RankSet::listed() const {
  std::vector<int> ranks;
  for (const auto& [first, last] : runs_) {
    for (int rank = first; rank <= last; ++rank) ranks.push_back(rank);
  }
  return ranks;
}

std::string RankSet::text() const {
  if (all_) return "all";
  std::string result;
  for (const auto& [first, last] : runs_) {
    result += (result.empty() ? "" : ",") + std::to_string(first);
    if (last > first) result += (last == first + 1 ? "," : "-") + std::to_string(last);
  }
  return result;
}

std::string RankSet::phrase() const {
  if (all_) return "all ranks";
  const bool single = runs_.size() == 1 && runs_[0].first == runs_[0].second;
  return (single ? "rank " : "ranks ") + text();
}

std::optional<int> parse_rank(std::string_view text) {
  const std::optional<int64_t> rank = parse_whole(text);
  return rank && *rank >= 0 && *rank < rank_limit ? std::optional<int>(*rank) : std::nullopt;
}

std::optional<int> rank_from_environment() {
  for (const char* name : rank_variables) {
    const char* text = std::getenv(name);
    if (const auto rank = parse_rank(text != nullptr ? text : "")) return rank;
  }
  return std::nullopt;
}

}  // namespace profrun::protocol
