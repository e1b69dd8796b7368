#include "launch/monitor/source_lines.hpp"

#include <array>
#include <filesystem>
#include <fstream>
#include <limits>
#include <memory>

namespace profrun::launch {
namespace {

std::string read_source_line(const sampler::Frame& frame) {
  std::error_code ignored;
  if (frame.line < 1 || !std::filesystem::is_regular_file(frame.file, ignored)) return "";
  std::ifstream file(frame.file);
  for (int line = 1; line < frame.line && file; ++line)
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  std::array<char, 16384> text{};
  file.get(text.data(), text.size());
  return text.data();
}

}  // namespace

sampler::Frame with_relative_path(sampler::Frame frame) {
  std::error_code ignored;
  static const std::string here = std::filesystem::current_path(ignored).string() + "/";
  if (here.size() > 2 && frame.file.starts_with(here)) frame.file.erase(0, here.size());
  return frame;
}

std::string SourceLines::text_at(const sampler::Frame& frame) {
  using namespace std::chrono_literals;
  if (is_stalled_ && !reader_.drain(0ms)) return "";
  const auto line = std::make_shared<std::string>();
  reader_.post([line, frame] { *line = read_source_line(frame); });
  is_stalled_ = !reader_.drain(1s);
  if (is_stalled_) return "";
  // Before it is cut, which could leave half a secret.
  secrets_.mask(*line);
  return line->substr(std::min(line->find_first_not_of(" \t"), line->size()), 200);
}

void SourceLines::add_to(store::Cause& cause) {
  for (store::FailurePlace& place : cause.where) {
    place.source = text_at(place.frame);
    place.frame = with_relative_path(place.frame);
    for (sampler::Frame& caller : place.callers) caller = with_relative_path(caller);
  }
}

}  // namespace profrun::launch
