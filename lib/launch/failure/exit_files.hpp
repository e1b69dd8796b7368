#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <vector>

#include "analysis/failure/death.hpp"

/// What a Python process leaves in the scratch directory's stacks/ as it ends. The files are listed
/// in profrun/_core/scratch_files.py.
namespace profrun::launch {

struct CrashFile {
  int64_t pid_namespace = 0;
  pid_t pid = 0;
  int rank = 0;
  bool is_worker = false;
  store::Time when{};
  analysis::Crash crash;
};

std::vector<CrashFile> read_crashes(const std::filesystem::path& folder);
/// The whole traceback that goes with an exit report, or nothing. The file is removed.
std::string take_traceback(const std::filesystem::path& folder, const protocol::Exit& report);
/// The answer that each rank left at its exception or its end.
std::map<int, analysis::RankAnswer> read_last_answers(const std::filesystem::path& folder,
                                                      analysis::DumpReader& reader);

}  // namespace profrun::launch
