#include "publish/trace_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "protocol/rank_set.hpp"
#include "publish/messages.hpp"
#include "report/numbers.hpp"
#include "sys/files.hpp"
#include "trace/formats.hpp"

namespace profrun::publish {
namespace {

namespace fs = std::filesystem;

/// Shows how much of the traces has been read, if stderr is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(size_t files) : files_(files), shown_(::isatty(STDERR_FILENO) != 0) {}

  void show(size_t file, double share) {
    const auto percent = static_cast<size_t>(
        100 * (static_cast<double>(file) + std::min(share, 1.0)) / static_cast<double>(files_));
    if (std::exchange(percent_, percent) == percent) return;
    draw(fmt::format("\rprofrun: reading trace {} of {} [{:<25}] {:3}%", file + 1, files_,
                     std::string(percent / 4, '#'), percent));
  }

  void clear() {
    percent_ = SIZE_MAX;
    draw(takes_escapes() ? "\r\033[K" : "\r" + std::string(79, ' ') + "\r");
  }

 private:
  void draw(const std::string& text) { shown_ = shown_ && sys::write_all(STDERR_FILENO, text); }

  size_t files_;
  bool shown_;
  size_t percent_ = SIZE_MAX;
};

/// The rank in a name such as "rank-3.json" or "rank_3_trace.json".
std::optional<int> rank_in_name(const std::string& name) {
  const size_t word = name.find("rank");
  if (word == std::string::npos) return std::nullopt;
  std::string_view rest = std::string_view(name).substr(word + 4);
  if (rest.starts_with('-') || rest.starts_with('_')) rest.remove_prefix(1);
  const auto rank = protocol::parse_whole(rest.substr(0, rest.find_first_not_of("0123456789")));
  return rank && *rank <= INT32_MAX ? std::optional(static_cast<int>(*rank)) : std::nullopt;
}

/// A rank that was killed while it wrote leaves one.
std::string empty_file_text(const fs::path& folder) {
  for (const fs::path& entry : sys::list_directory(folder)) {
    if (fs::is_regular_file(entry) && fs::is_empty(entry))
      return "; " + entry.string() + " is empty";
  }
  return "";
}

std::vector<report::TraceFile> analyse_file(const fs::path& file,
                                            const trace::ReadProgress& progress) try {
  const std::vector<trace::Trace> traces = trace::read_any(file, progress);
  std::vector<report::TraceFile> analysed;
  for (const trace::Trace& trace : traces) {
    const bool shares_file = traces.size() > 1;
    analysed.push_back({file,
                        trace.rank || shares_file ? trace.rank : rank_in_name(file.filename()),
                        analysis::analyse(trace), trace.pid, shares_file});
  }
  return analysed;
} catch (const std::bad_alloc&) {
  throw std::runtime_error(
      "it does not fit in memory; read it on a larger machine, or record fewer steps");
}

}  // namespace

std::vector<fs::path> trace_files(const std::vector<std::string>& paths,
                                  const std::string& nothing) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    const std::vector<fs::path> own =
        fs::is_directory(path) ? trace::traces_in(path) : std::vector<fs::path>{path};
    if (own.empty())
      throw std::runtime_error(fmt::format("{} holds {} (.json, .json.gz, .sqlite or .nsys-rep){}",
                                           path, nothing, empty_file_text(path)));
    files.insert(files.end(), own.begin(), own.end());
  }
  return files;
}

ReadTraces read_traces(const std::vector<fs::path>& files) {
  ReadTraces result;
  ProgressBar bar(files.size());
  for (size_t index = 0; index < files.size(); ++index) {
    const fs::path& file = files[index];
    const auto say = [&](const std::string& text) {
      bar.clear();
      print_message(file.string() + ": " + text);
    };
    try {
      for (report::TraceFile& trace :
           analyse_file(file, [&](double share) { bar.show(index, share); })) {
        if (const int64_t unknown = trace.analysis.unknown_device_events; unknown > 0)
          say(report::unknown_events_text(unknown));
        result.traces.push_back(std::move(trace));
      }
    } catch (const std::runtime_error& error) {
      say(error.what());
      result.errors.push_back(
          {file, error.what(), dynamic_cast<const trace::NoTrace*>(&error) != nullptr});
    }
  }
  bar.clear();
  std::ranges::stable_sort(result.traces, {},
                           [](const auto& each) { return each.rank.value_or(INT32_MAX); });
  return result;
}

}  // namespace profrun::publish
