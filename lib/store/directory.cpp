#include "store/directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <random>
#include <stdexcept>

#include "store/journal.hpp"
#include "sys/files.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// Whether `name` is `prefix`, a rank, and then something that starts with `suffix`.
bool has_rank_between(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  return digits > 0 && name.substr(digits).starts_with(suffix);
}

std::string snapshot_name(const fs::path& journal) {
  return journal.stem().stem().string() + std::string(snapshot_suffix);
}

}  // namespace

fs::path Directory::report(protocol::Stage stage, const std::string& filename, int rank) const {
  return root / fmt::format("{}-{}-{}.txt", name_of(stage), filename, rank);
}

std::vector<fs::path> Directory::journals() const {
  std::vector<fs::path> files = sys::list_directory(events());
  std::erase_if(files,
                [](const fs::path& file) { return !file.string().ends_with(journal_suffix); });
  return files;
}

fs::path Directory::recovered_journal(const fs::path& journal) {
  return fs::path(journal).replace_extension(".recovered.gz");
}

fs::path Directory::final_snapshot(const fs::path& journal) {
  return of_journal(journal).launchers() / snapshot_name(journal);
}

fs::path Directory::live_snapshot(const fs::path& journal) {
  return of_journal(journal).live() / snapshot_name(journal);
}

fs::path Directory::failure_mark(const fs::path& journal) {
  return final_snapshot(journal).replace_extension(".failed");
}

fs::path Directory::log(const Header& header, int rank) const {
  return logs() / fmt::format("rank-{}.output{}.log", rank, header.life_suffix());
}

fs::path Directory::stacks_log(const Header& header) const {
  return logs() /
         fmt::format("rank-{}.stacks{}.log", header.pipe_ranks.front(), header.life_suffix());
}

JournalName::JournalName(const fs::path& journal) {
  const std::string name = journal.filename();
  std::from_chars(name.data(), name.data() + name.size(), launcher);
  const size_t begin = name.find('-') + 1;
  host = name.substr(begin, name.rfind('-') - begin);
  const size_t dot = name.find('.', begin + host.size()) + 1;
  job = name.substr(dot, name.find('.', dot) - dot);
}

std::string JournalName::make(const Header& header) {
  // In a container, the host name and the pid are the same after each restart.
  return fmt::format("{}-{}-{}.{}.{:08x}{}", header.launcher.value_or(0), header.host, ::getpid(),
                     job_of(header), std::random_device()(), journal_suffix);
}

std::string JournalName::job_of(const Header& header) {
  const std::string text = fmt::format("{} {}", header.run_id, header.launchers);
  return fmt::format("{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

bool is_output(const fs::path& relative, const std::string& filename) {
  const Directory here;
  const std::string name = relative.filename();
  const auto is_of_rank = [&](std::string_view kind) {
    return has_rank_between(name, "rank-", kind);
  };
  if (relative.parent_path() == here.traces())
    return is_of_rank(".steps-") || is_of_rank(".in-step-") || is_of_rank(".at-");
  if (relative.parent_path() == here.logs())
    return is_of_rank(".output.log") || is_of_rank(".stacks.log") || is_of_rank(".output.life-") ||
           is_of_rank(".stacks.life-");
  if (relative.has_parent_path()) return false;
  const bool is_report = std::ranges::any_of(protocol::names_of<protocol::Stage>, [&](auto stage) {
    return name.ends_with(".txt") &&
           has_rank_between(name, fmt::format("{}-{}-", stage, filename), ".txt");
  });
  return is_report || relative == here.summary_text() || relative == here.summary_json() ||
         relative == here.html() || relative == here.speedscope();
}

std::optional<Header> read_header(const fs::path& journal) try {
  JournalReader reader(journal);
  std::string text;
  for (Record record;
       text.size() <= longest_entry && reader.next(record) && record.source == launcher_source;) {
    text += record.bytes;
    const size_t end = text.find('\n', std::max<size_t>(text.size() - record.bytes.size(), 1));
    if (end == std::string::npos) continue;
    const auto entry = entry_from_line(text.substr(0, end));
    if (entry && std::holds_alternative<Header>(*entry)) return std::get<Header>(*entry);
    break;
  }
  return std::nullopt;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

sys::Fd lock_directory(const Directory& directory) {
  sys::Fd lock = sys::open_file_nofollow(directory.events() / ".lock", O_RDWR);
  if (lock) ::flock(lock.get(), LOCK_EX);
  return lock;
}

}  // namespace profrun::store
