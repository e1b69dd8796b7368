#include "store/directory.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <stdexcept>

#include "store/journal.hpp"
#include "sys/files.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view journal_suffix = ".journal.gz";

/// Whether `name` is `prefix`, a rank, and then something that starts with `suffix`.
bool has_rank_between(std::string_view name, std::string_view prefix, std::string_view suffix) {
  if (!name.starts_with(prefix)) return false;
  name.remove_prefix(prefix.size());
  const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
  return digits > 0 && name.substr(digits).starts_with(suffix);
}

/// The files that a run with this --filename has written, apart from its journals. They are matched
/// by name, since the user may keep files in the same folders: logs/ is a popular name.
std::vector<fs::path> outputs(const Directory& directory, const std::string& filename) {
  std::vector<fs::path> files;
  for (const fs::path& path : sys::list_directory(directory.root)) {
    const std::string name = path.filename().string();
    const bool is_report =
        std::ranges::any_of(protocol::names_of<protocol::Stage>, [&](auto stage) {
          return name.ends_with(".txt") &&
                 has_rank_between(name, fmt::format("{}-{}-", stage, filename), ".txt");
        });
    if (is_report || path == directory.summary_text() || path == directory.summary_json() ||
        path == directory.html() || path == directory.speedscope()) {
      files.push_back(path);
    }
  }
  for (const auto& [folder, kind] : {std::pair{directory.traces(), ".steps-"},
                                     {directory.traces(), ".in-step-"},
                                     {directory.logs(), ".output.log"},
                                     {directory.logs(), ".stacks.log"}}) {
    if (fs::is_symlink(folder)) continue;
    for (const fs::path& path : sys::list_directory(folder)) {
      if (has_rank_between(path.filename().string(), "rank-", kind)) files.push_back(path);
    }
  }
  return files;
}

void move_to_previous(const Directory& directory, const std::vector<fs::path>& journals) {
  const Header earlier = read_header(journals.front()).value_or(Header{.run_id = "unknown"});
  const fs::path base = directory.root / "previous" / fs::path(earlier.run_id).filename();
  sys::make_folder_nofollow(base.parent_path());
  fs::path target = base;
  for (int repeat = 2; fs::exists(fs::symlink_status(target)); ++repeat)
    target = fmt::format("{}.{}", base.string(), repeat);

  std::vector<fs::path> files = outputs(directory, earlier.filename);
  // The journals go last: if this is interrupted, the next run finds the earlier one again.
  for (const fs::path& journal : journals) {
    if (fs::exists(Directory::recovered_journal(journal)))
      files.push_back(Directory::recovered_journal(journal));
    files.push_back(journal);
  }
  for (const fs::path& file : files) {
    const fs::path moved = target / file.lexically_relative(directory.root);
    fs::create_directories(moved.parent_path());
    fs::rename(file, moved);
  }
  std::error_code not_empty;
  for (const fs::path& folder : {directory.traces(), directory.logs()}) {
    if (fs::is_directory(fs::symlink_status(folder))) fs::remove(folder, not_empty);
  }
}

/// Jobs with the same master address get the same run id, so only its age marks an earlier run.
bool is_stale(const fs::path& journal, const Header& header) {
  std::error_code ignored;
  return header.run_id.starts_with(rendezvous_prefix) &&
         fs::last_write_time(journal, ignored) <
             fs::file_time_type::clock::now() - std::chrono::minutes(10);
}

/// The journals of earlier runs: those that do not belong to the run that `header` begins or joins.
std::vector<fs::path> earlier_journals(const std::vector<fs::path>& journals,
                                       const Header& header) {
  std::vector<fs::path> finished;
  bool is_same_run = header.launchers > 1;
  bool index_was_taken = false;
  for (const fs::path& journal : journals) {
    const std::optional<Header> other = read_header(journal);
    // A damaged journal is taken for a peer's, unless the others show an earlier run.
    const bool is_peer = (!other || other->run_id == header.run_id) && header.launchers > 1;
    const bool has_our_index =
        is_peer && other && header.launcher && other->launcher == header.launcher;
    if (!is_live(journal)) {
      finished.push_back(journal);
      is_same_run = is_same_run && !is_stale(journal, header);
    } else if (!is_peer || has_our_index) {
      throw std::runtime_error(
          "another run is using it; choose another with -o, or wait for that run");
    }
    is_same_run = is_same_run && is_peer;
    index_was_taken = index_was_taken || has_our_index;
  }
  // Launchers do not wait for each other, so a peer may have finished before we began. But a run
  // that has all its launchers, or one with our index, is an earlier run under the same id.
  const bool is_full =
      std::ssize(journals) >= header.launchers && finished.size() == journals.size();
  return is_same_run && !index_was_taken && !is_full ? std::vector<fs::path>() : finished;
}

void clear_earlier_run(const Directory& directory, const Header& header) {
  const std::vector<fs::path> journals = directory.journals();
  const std::vector<fs::path> earlier = earlier_journals(journals, header);
  if (!earlier.empty()) move_to_previous(directory, earlier);
  if (earlier.size() < journals.size()) return;
  if (const auto foreign = outputs(directory, header.filename); !foreign.empty()) {
    throw std::runtime_error(fmt::format(
        "its {} is not from a profrun run, and would be overwritten; move it, or choose "
        "another directory with -o",
        foreign.front().lexically_relative(directory.root).string()));
  }
}

bool link_as_latest(const std::string& run_id) {
  try {
    sys::replace_file(default_directory,
                      [&](const fs::path& draft) { fs::create_directory_symlink(run_id, draft); });
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

Claim claim(const fs::path& path, const Header& header) {
  fs::create_directories(path);
  const Directory directory{fs::canonical(path)};
  if (::access(directory.root.c_str(), W_OK) != 0) sys::throw_errno(path.string());
  sys::make_folder_nofollow(directory.events());
  sys::Fd lock = lock_directory(directory);
  // Write a byte to find a full disk now: creating an empty file would succeed on one.
  if (lock && (!sys::write_all(lock.get(), "\n") || ::ftruncate(lock.get(), 0) != 0))
    sys::throw_errno(path.string());
  clear_earlier_run(directory, header);

  const fs::path journal_path =
      directory.events() / fmt::format("{}-{}-{}{}", header.launcher.value_or(0), header.host,
                                       ::getpid(), journal_suffix);
  sys::Fd journal = sys::open_fd(journal_path, O_RDWR | O_CREAT | O_EXCL | O_APPEND);
  ::flock(journal.get(), LOCK_EX);
  return {directory, path, journal_path, std::move(journal), std::move(lock)};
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

std::optional<Header> read_header(const fs::path& journal) try {
  JournalReader reader(journal);
  std::string text;
  for (Record record; reader.next(record) && record.source == launcher_source;) {
    text += record.bytes;
    const size_t end = text.find('\n', 1);
    if (end == std::string::npos) continue;
    const auto entry = entry_from_line(text.substr(0, end));
    if (entry && std::holds_alternative<Header>(*entry)) return std::get<Header>(*entry);
    break;
  }
  return std::nullopt;
} catch (const std::runtime_error&) {
  return std::nullopt;
}

bool is_live(const fs::path& journal) {
  const sys::Fd file = sys::try_open_fd(journal, O_RDONLY);
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

sys::Fd lock_directory(const Directory& directory) {
  sys::Fd lock = sys::open_file_nofollow(directory.events() / ".lock", O_RDWR);
  if (lock) ::flock(lock.get(), LOCK_EX);
  return lock;
}

void unlock_directory(const Claim& claim) { ::flock(claim.lock.get(), LOCK_UN); }

void retire(const Claim& claim) { ::flock(claim.journal.get(), LOCK_UN); }

Claim claim_directory(const std::optional<std::string>& output, const Header& header) {
  const fs::path path = output ? fs::path(*output) : fs::path(default_parent) / header.run_id;
  if (path.string().find("://") != std::string::npos) {
    throw std::runtime_error("the output directory " + path.string() +
                             " is a URL; give a local or mounted one, and upload it afterwards");
  }
  const std::string problem = "the output directory " + path.string() + " cannot be ";
  try {
    Claim claimed = claim(path, header);
    if (!output && link_as_latest(header.run_id)) claimed.shown = default_directory;
    return claimed;
  } catch (const std::system_error& error) {
    throw std::runtime_error(problem + "written: " + error.code().message() +
                             "; choose another with -o");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(problem + "used: " + error.what());
  }
}

std::string new_run_id() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  return fmt::format("{:%Y%m%d-%H%M%S}-{:06x}", local, std::random_device()() & 0xFFFFFFU);
}

}  // namespace profrun::store
