#include "store/roster.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>
#include <random>

#include "sys/files.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// A line with the name of a journal, and then a byte for each launcher that has joined.
fs::path roster(const Directory& directory) { return directory.launchers() / "roster"; }

/// A file for each index, so that the folders of several nodes can be copied together.
fs::path joined_mark(const Directory& directory, int index) {
  return directory.launchers() / (std::to_string(index) + ".joined");
}

/// The name of a journal that was live when a launcher last ended.
fs::path awaited(const Directory& directory) { return directory.live() / "awaited"; }

std::string first_line_of(int file) {
  const std::string text = sys::read_at(file, 0, NAME_MAX + 1);
  return text.substr(0, text.find('\n'));
}

sys::Fd open_to_read(const fs::path& path) {
  return sys::try_open_fd(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

void write_note(const fs::path& path, int flags, std::string_view text) {
  const sys::Fd file = sys::open_file_nofollow(path, O_WRONLY | O_NONBLOCK | flags);
  [[maybe_unused]] const bool written = file && sys::write_all(file.get(), text);
}

}  // namespace

std::optional<fs::path> peer_with_room(const Directory& directory, const Header& header) {
  if (header.launchers == 1) return std::nullopt;
  const sys::Fd file = open_to_read(roster(directory));
  const std::string name = first_line_of(file.get());
  const off_t joined = sys::size_of(file.get()) - std::ssize(name) - 1;
  std::error_code ignored;
  const bool is_taken =
      header.launcher && fs::exists(joined_mark(directory, *header.launcher), ignored);
  if (name.empty() || joined >= header.launchers || is_taken) return std::nullopt;
  return directory.events() / fs::path(name).filename();
}

void start_roster(const Directory& directory, const Header& header, const fs::path& own_journal,
                  const std::vector<fs::path>& peers) {
  if (header.launchers == 1) return;
  std::error_code ignored;
  fs::create_directory(directory.launchers(), ignored);
  for (const fs::path& peer : peers)
    write_note(joined_mark(directory, JournalName(peer).launcher), 0, "");
  write_note(roster(directory), O_TRUNC,
             own_journal.filename().string() + "\n" + std::string(peers.size(), '+'));
}

void add_to_roster(const Directory& directory, const Header& header) {
  if (header.launchers == 1) return;
  if (header.launcher) write_note(joined_mark(directory, *header.launcher), 0, "");
  write_note(roster(directory), O_APPEND, "+");
}

bool has_live_launcher(const Directory& directory) {
  const std::string name = first_line_of(open_to_read(awaited(directory)).get());
  if (!name.empty() && is_live(directory.events() / fs::path(name).filename())) return true;
  // A random one outlasts half of the others, so N launchers list the folder about log N times.
  std::vector<fs::path> journals = directory.journals();
  std::ranges::shuffle(journals, std::minstd_rand(std::random_device()()));
  const auto live = std::ranges::find_if(journals, is_live);
  if (live == journals.end()) return false;
  write_note(awaited(directory), O_TRUNC, live->filename().string());
  return true;
}

}  // namespace profrun::store
