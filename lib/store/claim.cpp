#include "store/claim.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <stdexcept>

#include "store/board.hpp"
#include "store/roster.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// The files that a run with this --filename has written, apart from its journals.
std::vector<fs::path> outputs(const Directory& directory, const std::string& filename) {
  std::vector<fs::path> files;
  for (const fs::path& folder : {directory.root, directory.traces(), directory.logs()}) {
    if (fs::is_symlink(folder)) continue;
    for (const fs::path& path : sys::list_directory(folder)) {
      if (is_output(path.lexically_relative(directory.root), filename)) files.push_back(path);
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

bool is_stale(const fs::path& journal, const Header& header) {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(journal, error);
  return !error &&
         is_of_earlier_rendezvous(header, std::chrono::floor<std::chrono::seconds>(
                                              fs::file_time_type::clock::now() - written));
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

/// Returns the journals that are left, which are peers'.
std::vector<fs::path> clear_earlier_run(const Directory& directory, const Header& header) {
  const std::vector<fs::path> journals = directory.journals();
  const std::vector<fs::path> earlier = earlier_journals(journals, header);
  if (!earlier.empty()) move_to_previous(directory, earlier);
  if (earlier.size() < journals.size()) return directory.journals();
  if (const auto foreign = outputs(directory, header.filename); !foreign.empty()) {
    throw std::runtime_error(fmt::format(
        "its {} is not from a profrun run, and would be overwritten; move it, or choose "
        "another directory with -o",
        foreign.front().lexically_relative(directory.root).string()));
  }
  std::error_code ignored;
  fs::remove_all(directory.launchers(), ignored);
  return {};
}

/// Whether the roster shows that this run is under way here, and has room for this launcher. If it
/// does not, the journals decide.
bool joins_at_once(const Directory& directory, const Header& header) {
  const std::optional<fs::path> peer = peer_with_room(directory, header);
  const std::optional<Header> other = peer ? read_header(*peer) : std::nullopt;
  return peer && other && other->run_id == header.run_id &&
         (is_live(*peer) || !is_stale(*peer, header));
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

/// One that the user has written stays.
void ignore_in_git(const fs::path& folder) {
  const sys::Fd file = sys::try_open_fd(folder / ".gitignore", O_WRONLY | O_CREAT | O_EXCL);
  [[maybe_unused]] const bool written =
      file && sys::write_all(file.get(), "# Made by profrun.\n*\n");
}

/// A launcher without an index cannot tell its own host's earlier run from a peer. In a copy, the
/// safe guess is an earlier run: if it was a peer, the run's home has its journal already.
void clear_own_hosts_run(const Directory& directory) {
  const std::vector<fs::path> journals = directory.journals();
  const auto is_of_this_host = [](const fs::path& journal) {
    return JournalName(journal).host == sys::host_name();
  };
  if (std::ranges::any_of(journals, is_of_this_host) && std::ranges::none_of(journals, is_live))
    move_to_previous(directory, journals);
}

Claim claim(const fs::path& path, const Header& header, bool is_staging) {
  fs::create_directories(path);
  const Directory directory{fs::canonical(path)};
  if (::access(directory.root.c_str(), W_OK) != 0) sys::throw_errno(path.string());
  sys::make_folder_nofollow(directory.events());
  sys::Fd lock = lock_directory(directory);
  // Write a byte to find a full disk now: creating an empty file would succeed on one.
  if (lock && (!sys::write_all(lock.get(), "\n") || ::ftruncate(lock.get(), 0) != 0))
    sys::throw_errno(path.string());

  const fs::path journal_path =
      directory.events() / fmt::format("{}-{}-{}{}", header.launcher.value_or(0), header.host,
                                       ::getpid(), journal_suffix);
  if (is_staging && !header.launcher) clear_own_hosts_run(directory);
  if (!joins_at_once(directory, header))
    start_roster(directory, header, journal_path, clear_earlier_run(directory, header));
  add_to_roster(directory, header);
  sys::Fd journal = sys::open_fd(journal_path, O_RDWR | O_CREAT | O_EXCL | O_APPEND);
  ::flock(journal.get(), LOCK_EX);
  Board::create(directory);
  return {directory, path, journal_path, std::move(journal), std::move(lock)};
}

/// Where one node does not see another's locks, a launcher that is not live may still be running.
bool all_have_ended(const Directory& directory) {
  return std::ranges::all_of(directory.journals(), [](const fs::path& journal) {
    return JournalName(journal).host == sys::host_name() ||
           fs::exists(Directory::final_snapshot(journal));
  });
}

}  // namespace

bool is_of_earlier_rendezvous(const Header& header, std::chrono::seconds journal_age) {
  return header.run_id.starts_with(rendezvous_prefix) && journal_age > std::chrono::minutes(10);
}

void unlock_directory(const Claim& claim) { ::flock(claim.lock.get(), LOCK_UN); }

bool retire(const Claim& claim, const Header& header) {
  ::flock(claim.journal.get(), LOCK_UN);
  const Directory& directory = claim.directory;
  if (header.launchers > 1 && has_live_launcher(directory)) return false;
  std::error_code ignored;
  if (header.launchers == 1) {
    fs::remove_all(directory.launchers(), ignored);
  } else if (all_have_ended(directory) && !fs::is_symlink(directory.launchers(), ignored)) {
    fs::remove_all(directory.live(), ignored);
  }
  return true;
}

Claim claim_directory(const std::optional<std::string>& output, const Header& header,
                      bool is_staging) {
  const fs::path path = output ? fs::path(*output) : fs::path(default_parent) / header.run_id;
  if (path.string().find("://") != std::string::npos) {
    throw std::runtime_error("the output directory " + path.string() +
                             " is a URL, and only those with s3:// or gs:// are known");
  }
  const std::string problem = "the output directory " + path.string() + " cannot be ";
  try {
    Claim claimed = claim(path, header, is_staging);
    if (!output) ignore_in_git(default_parent);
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
