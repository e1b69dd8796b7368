#include "publish/dump_files.hpp"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "analysis/failure/recorder/wait_cause.hpp"
#include "publish/messages.hpp"
#include "sys/files.hpp"

namespace profrun::publish {
namespace {

namespace fs = std::filesystem;
using analysis::PlainData;

bool is_dump(const fs::path& file) {
  std::error_code ignored;
  const sys::Fd opened =
      fs::is_regular_file(file, ignored) ? sys::try_open_fd(file, O_RDONLY) : sys::Fd();
  const std::string start = opened ? sys::read_at(opened.get(), 0, 4096) : "";
  const auto has = [&](const char* text) { return start.find(text) != std::string::npos; };
  if (PlainData::is_pickle(start)) return has("pg_config") || has("pg_status") || has("entries");
  // A trace has a "pg_config" too, in its "distributedInfo".
  return !has("traceEvents") && !has("distributedInfo") && !has("schemaVersion") &&
         (has("\"pg_config\"") || has("\"pg_status\"") || has("\"entries\""));
}

void add_files(const fs::path& path, std::vector<fs::path>& files) {
  if (!fs::is_directory(path)) return files.push_back(path);
  for (const fs::path& entry : sys::list_directory(path)) {
    if (!entry.filename().string().starts_with('.') &&
        (!fs::is_symlink(entry) || !fs::is_directory(entry)))
      add_files(entry, files);
  }
}

std::string name_without_digits(const fs::path& file) {
  std::string name = file.filename();
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name;
}

/// torch ends a dump's name with its rank, as in "nccl_trace_rank_3". An extension may follow.
int rank_of(const fs::path& file) {
  std::string name = file.filename();
  name.resize(name.find_last_of("0123456789") + 1);
  const auto rank = protocol::parse_whole(name.substr(name.find_last_not_of("0123456789") + 1));
  if (!rank || *rank >= protocol::rank_limit)
    throw std::runtime_error("its name does not end in its rank, as in trace_3");
  return static_cast<int>(*rank);
}

analysis::FlightRecord read_dump(const fs::path& file, analysis::DumpReader& reader) {
  if (fs::file_size(file) > PlainData::max_bytes)
    throw std::runtime_error("it is larger than 256 MiB");
  const std::optional<std::string> bytes = sys::read_file(file);
  if (!bytes) throw std::runtime_error("it cannot be read");
  analysis::FlightRecord record;
  reader.add(PlainData::read(*bytes).root(), record);
  return record;
}

}  // namespace

std::vector<fs::path> dump_files(const std::vector<std::string>& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) add_files(path, files);
  std::set<std::string> names_of_dumps;
  for (const fs::path& file : files) {
    if (is_dump(file)) names_of_dumps.insert(name_without_digits(file));
  }
  if (names_of_dumps.empty()) return {};
  // A rank that was killed while dumping leaves a file that only its name shows to be a dump.
  std::erase_if(files, [&](const fs::path& file) {
    return !names_of_dumps.contains(name_without_digits(file)) &&
           std::ranges::count(paths, file.string()) == 0;
  });
  return files;
}

ReadDumps read_dumps(const std::vector<fs::path>& files) {
  analysis::DumpReader reader;
  analysis::FlightRecords records;
  std::vector<report::UnreadableFile> errors;
  for (const fs::path& file : files) {
    try {
      const int rank = rank_of(file);
      analysis::FlightRecord record = read_dump(file, reader);
      // A rank may have a dump for each backend.
      records[rank].merge(record);
      if (!record.empty())
        throw std::runtime_error("it is a second dump of rank " + std::to_string(rank) +
                                 ", and is left out");
    } catch (const std::runtime_error& error) {
      print_message(file.string() + ": " + error.what());
      errors.push_back({file, error.what()});
    }
  }
  const size_t ranks = records.size();
  return {analysis::failure_in_dumps(std::move(records)), ranks, std::move(errors)};
}

}  // namespace profrun::publish
