#include "analysis/wording.hpp"

#include <fmt/format.h>

#include <cmath>

#include "protocol/rank_set.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

std::string duration_text(Seconds time) {
  const double seconds = time.count();
  if (seconds >= 5400) return fmt::format("{:.1f} h", seconds / 3600);
  if (seconds >= 180) return fmt::format("{:.1f} min", seconds / 60);
  if (seconds >= 0.9995) return three_digits(seconds) + " s";
  if (seconds >= 0.9995e-3) return three_digits(seconds * 1e3) + " ms";
  return three_digits(seconds * 1e6) + " us";
}

std::string percent_text(double share) {
  return fmt::format("{:.{}f}%", 100 * share, std::abs(share) < 0.0995 ? 1 : 0);
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} TiB", bytes / 1024);
}

std::string ordinal_text(int64_t number) {
  const int64_t last = number % 100 / 10 == 1 ? 0 : number % 10;
  return fmt::format("{}{}", number, last == 1 ? "st" : last == 2 ? "nd" : last == 3 ? "rd" : "th");
}

std::string place_text(const sampler::Frame& frame) {
  constexpr size_t longest_path = 60;
  std::string file = frame.file;
  for (const std::string_view folder : {"site-packages/", "dist-packages/"}) {
    if (const size_t at = file.rfind(folder); at != std::string::npos)
      file.erase(0, at + folder.size());
  }
  if (const size_t folder = file.find('/', file.size() - std::min(file.size(), longest_path));
      file.size() > longest_path && folder != std::string::npos) {
    file.replace(0, folder, "...");
  }
  const std::string line = frame.line > 0 ? fmt::format(":{}", frame.line) : "";
  std::string function = frame.function;
  constexpr std::string_view nested = "<locals>.";
  for (size_t at = 0; (at = function.find(nested, at)) != std::string::npos;)
    function.erase(at, nested.size());
  return sys::printable(file) + line +
         (frame.function == "<module>" ? "" : " in " + name_text(function));
}

std::string place_text(const Place& place) {
  sampler::Frame frame = place.frame;
  if (place.cell) frame.file = place.cell > 0 ? fmt::format("cell {}", *place.cell) : "a cell";
  std::string text = place_text(frame);
  const bool is_inside = place.is_wrapper && place.inside;
  if (!place.text.empty() && (place.cell || !is_inside))
    text += " (" + name_text(place.text.substr(0, place.text.find("  # "))) + ")";
  return is_inside ? text + ", inside " + place_text(*place.inside) : text;
}

std::string steps_text(int64_t start, int64_t end) {
  if (end <= start) return fmt::format("part of step {}", start);
  return end == start + 1 ? fmt::format("step {}", start)
                          : fmt::format("steps {}-{}", start, end - 1);
}

std::string name_text(const std::string& name) { return sys::shortened(sys::printable(name), 80); }

std::string ranks_text(const std::vector<int>& ranks) {
  constexpr size_t longest = 50;
  std::string text = protocol::RankSet::of(ranks).phrase();
  if (text.size() <= longest) return text;
  return fmt::format("{},... ({} in all)", text.substr(0, text.rfind(',', longest)), ranks.size());
}

}  // namespace profrun::analysis
