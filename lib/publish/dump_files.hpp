#pragma once

#include <filesystem>
#include <vector>

#include "report/reports.hpp"

/// `profrun report` on the dumps of torch's flight recorder.
namespace profrun::publish {

/// The dumps among the files, and below the folders. They are known by how they begin.
std::vector<std::filesystem::path> dump_files(const std::vector<std::string>& paths);

struct ReadDumps {
  std::optional<store::Failure> failure;
  size_t ranks = 0;
  std::vector<report::UnreadableFile> errors;
};

/// Says on stderr what cannot be read.
ReadDumps read_dumps(const std::vector<std::filesystem::path>& files);

}  // namespace profrun::publish
