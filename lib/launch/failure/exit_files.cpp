#include "launch/failure/exit_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <sstream>

#include "launch/ingest/journal_clock.hpp"
#include "sys/files.hpp"

namespace profrun::launch {

std::vector<CrashFile> read_crashes(const std::filesystem::path& folder) {
  std::vector<CrashFile> crashes;
  for (const std::filesystem::path& path : sys::list_directory(folder)) {
    if (path.extension() != ".crash") continue;
    const std::string text = sys::read_file(path).value_or("");
    CrashFile file;
    char dash = 0;
    int64_t microseconds = 0;
    std::istringstream(path.stem().string()) >> file.pid_namespace >> dash >> file.pid;
    // lib/python/native/crash_handler.cpp writes this line.
    std::istringstream heading(text.substr(0, text.find('\n')));
    if (!(heading >> file.rank >> file.is_worker >> file.crash.signal >> microseconds)) continue;
    heading >> file.crash.thread;
    file.when = journal_time(std::chrono::microseconds(microseconds));
    file.crash.stack = analysis::parse_current_stack(text);
    crashes.push_back(std::move(file));
  }
  return crashes;
}

std::string take_traceback(const std::filesystem::path& folder, const protocol::Exit& report) {
  if (report.error.empty()) return "";
  const auto path = folder / fmt::format("{}-{}.raised", report.pid_namespace, report.pid);
  std::string text = sys::read_file(path).value_or("");
  ::unlink(path.c_str());
  return text;
}

std::map<int, analysis::RankAnswer> read_last_answers(const std::filesystem::path& folder,
                                                      analysis::DumpReader& reader) {
  std::map<int, analysis::RankAnswer> answers;
  for (const std::filesystem::path& path : sys::list_directory(folder)) {
    const auto rank = protocol::parse_rank(path.stem().string());
    if (path.extension() == ".last" && rank)
      answers[*rank] = analysis::parse_rank_answer(sys::read_file(path).value_or(""), reader);
  }
  return answers;
}

}  // namespace profrun::launch
