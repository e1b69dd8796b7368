#include "store/earlier_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include <boost/scope_exit.hpp>

#include "sys/files.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

/// It is named for the journal that moves last.
constexpr std::string_view note_suffix = ".moving";

std::string free_name_in(const fs::path& previous, const std::string& run_id) {
  const std::string base = fs::path(run_id).filename();
  std::string name = base;
  for (int repeat = 2; fs::exists(fs::symlink_status(previous / name)); ++repeat)
    name = fmt::format("{}.{}", base, repeat);
  return name;
}

/// The folder in previous/ that the note names, or none if another launcher is at work.
std::optional<std::string> take_on_move(const fs::path& note, const std::string& name,
                                        const LivenessJudge& judge) {
  if (const sys::Fd file = sys::try_open_fd(note, O_WRONLY | O_CREAT | O_EXCL)) {
    [[maybe_unused]] const bool written = sys::write_all(file.get(), signature() + "/" + name);
    return name;
  }
  if (errno == EEXIST &&
      state_of_move(fs::path(note).replace_extension(), judge) != Move::abandoned)
    return std::nullopt;
  touch(note);
  const std::string text = sys::read_file(note).value_or("");
  const size_t at = text.find("\n/");
  return at == std::string::npos ? name : fs::path(text.substr(at + 2)).filename().string();
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files =
      fs::is_symlink(folder) ? std::vector<fs::path>() : sys::list_directory(folder);
  std::erase_if(files,
                [](const fs::path& each) { return fs::is_directory(fs::symlink_status(each)); });
  return files;
}

}  // namespace

std::vector<fs::path> outputs_in(const Directory& directory, const std::string& filename) {
  std::vector<fs::path> files;
  for (const fs::path& folder : {directory.root, directory.traces(), directory.logs()}) {
    if (fs::is_symlink(folder)) continue;
    for (const fs::path& path : sys::list_directory(folder)) {
      if (is_output(path.lexically_relative(directory.root), filename)) files.push_back(path);
    }
  }
  return files;
}

Move state_of_move(const fs::path& first_journal, const LivenessJudge& judge) {
  const fs::path note = first_journal.string().append(note_suffix);
  const auto age = judge.age_of(note);
  if (!age) return Move::none;
  // A mover that is suspended keeps its processes, but stops touching the note.
  return age < longest_silence && judge.of_signers(note) != Liveness::ended ? Move::under_way
                                                                            : Move::abandoned;
}

bool move_to_previous(const Directory& directory, const std::vector<fs::path>& journals,
                      const LivenessJudge& judge) {
  const Header earlier = read_header(journals.front()).value_or(Header{.run_id = "unknown"});
  const fs::path previous = directory.root / "previous";
  sys::make_folder_nofollow(previous);
  const fs::path note = journals.front().string().append(note_suffix);
  const std::optional<std::string> name =
      take_on_move(note, free_name_in(previous, earlier.run_id), judge);
  if (!name) return false;
  BOOST_SCOPE_EXIT_ALL(&) { ::unlink(note.c_str()); };

  std::vector<fs::path> files = outputs_in(directory, earlier.filename);
  std::ranges::copy(files_in(directory.launchers()), std::back_inserter(files));
  const std::vector<fs::path> leftovers =
      fs::is_symlink(directory.launchers()) ? std::vector<fs::path>() : files_in(directory.live());
  const std::vector<fs::path> events = files_in(directory.events());
  const std::vector<fs::path> present = directory.journals();
  if (present.empty() || present.front() != journals.front() ||
      !std::ranges::includes(journals, present))
    return false;
  // What continues a journal has its name, and then more.
  std::ranges::copy_if(events, std::back_inserter(files), [](const fs::path& file) {
    return file.filename().string().find(".journal.") != std::string::npos &&
           !file.native().ends_with(journal_suffix) && !file.native().ends_with(note_suffix);
  });
  std::ranges::reverse_copy(present, std::back_inserter(files));
  for (const fs::path& file : leftovers) ::unlink(file.c_str());
  for (const fs::path& file : files) {
    // While a journal is left, no launcher of the new run is about to write into these.
    if (file == present.front()) {
      for (const fs::path& folder : {directory.traces(), directory.logs()}) ::rmdir(folder.c_str());
    }
    const fs::path moved = previous / *name / file.lexically_relative(directory.root);
    fs::create_directories(moved.parent_path());
    // If another launcher has moved it first, a file of that name is the new run's.
    if (!fs::exists(fs::symlink_status(moved)) && !sys::move_file(file, moved) && errno != ENOENT)
      sys::throw_errno(file.string());
    touch(note);
  }
  return true;
}

}  // namespace profrun::store
