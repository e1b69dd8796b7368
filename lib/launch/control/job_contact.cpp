#include "launch/control/job_contact.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>

#include <boost/scope_exit.hpp>

#include "launch/control/socket.hpp"
#include "store/board.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool is_here(const fs::path& journal) {
  return store::JournalName(journal).host == sys::host_name();
}

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// Some file systems do not show one node's locks on another, so there a launcher counts as running
/// until it has said that it ended.
bool may_be_running(const fs::path& journal, bool has_board) {
  return !is_there(store::Directory::final_snapshot(journal)) &&
         (store::is_live(journal) || (has_board && !is_here(journal)));
}

/// A live launcher may be about to listen, or to put back a socket that was deleted.
std::optional<std::string> ask_by_socket(const fs::path& journal, const Request& request) {
  const std::optional<store::Header> header = store::read_header(journal);
  for (int tries = 1; header; ++tries) {
    auto reply = send_request({header->scratch}, request);
    if (reply || tries == 40 || !store::is_live(journal)) return reply;
    std::this_thread::sleep_for(50ms);
  }
  return std::nullopt;
}

/// Makes the folder for a request's answers. Its owner is what the file system makes of this user.
uid_t make_answers_folder(const fs::path& folder, const fs::path& board) {
  struct stat own{};
  struct stat jobs{};
  const bool is_made = ::mkdir(folder.c_str(), S_IRWXU) == 0 && ::stat(folder.c_str(), &own) == 0;
  const int error = errno;
  if (::lstat(board.c_str(), &jobs) == 0 && jobs.st_uid != (is_made ? own.st_uid : ::geteuid()))
    throw std::runtime_error("the job belongs to another user");
  if (!is_made) {
    throw std::system_error(error, std::generic_category(),
                            "the request cannot be left in " + folder.parent_path().string());
  }
  return own.st_uid;
}

}  // namespace

JobContact::JobContact(store::Directory directory)
    : directory_(std::move(directory)),
      journals_(directory_.journals()),
      has_board_(is_there(directory_.board())) {
  std::ranges::copy_if(journals_, std::back_inserter(running_),
                       [&](const fs::path& each) { return may_be_running(each, has_board_); });
  for (const fs::path& journal : running_) {
    if (std::optional<store::Header> header = store::read_header(journal)) {
      header_ = std::move(*header);
      return;
    }
  }
  throw_no_job();
}

void JobContact::throw_no_job() const {
  throw std::runtime_error(
      fmt::format("no running job in {}; name its run directory", directory_.root.string()));
}

Answers JobContact::ask(Request request, const std::function<void()>& meanwhile) {
  if (!asks_whole_job()) {
    // A container may share the host's name, and not its $TMPDIR.
    if (Answers answers = ask_by_sockets(request); !answers.given.empty()) {
      meanwhile();
      return answers;
    }
    std::erase_if(running_,
                  [&](const fs::path& each) { return !may_be_running(each, has_board_); });
    if (running_.empty() || !is_there(directory_.board())) {
      if (running_.empty() || is_here(running_.front())) throw_no_job();
      throw std::runtime_error("no running job on this node; run profrun ctl on " +
                               store::JournalName(running_.front()).host);
    }
  }
  Answers answers = ask_by_board(std::move(request), meanwhile);
  if (!answers.given.empty()) return answers;
  if (std::ranges::none_of(running_, store::is_live)) throw_no_job();
  throw std::runtime_error(
      fmt::format("the launcher on {} does not answer; it may have been stopped, or lost the run "
                  "directory",
                  store::JournalName(running_.front()).host));
}

Answers JobContact::ask_by_sockets(const Request& request) const {
  Answers answers;
  for (const fs::path& journal : running_) {
    if (!is_here(journal)) continue;
    if (const auto reply = ask_by_socket(journal, request))
      answers.given.push_back({sys::host_name(), *reply});
  }
  return answers;
}

Answers JobContact::ask_by_board(Request request, const std::function<void()>& meanwhile) {
  std::random_device random;
  request.id = fmt::format("{:08x}{:08x}", random(), random());
  const fs::path folder = directory_.answers(request.id);
  BOOST_SCOPE_EXIT_ALL(&) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  store::Board(directory_, make_answers_folder(folder, directory_.board()))
      .append([&](const auto& /*earlier*/) { return std::vector{to_line(request)}; });
  // For stacks, the launchers themselves wait for their ranks.
  const auto deadline = sys::monotonic_now() + (request.action.starts_with("stack") ? 12s : 2400ms);
  meanwhile();

  std::map<std::string, std::string> texts;  // By the name of the launcher's journal.
  const auto has_answered = [&](const fs::path& journal) {
    return texts.contains(journal.filename());
  };
  for (bool is_over = false; !is_over;) {
    is_over = sys::monotonic_now() >= deadline || !is_there(folder);
    for (const fs::path& file : sys::list_directory(folder)) {
      if (file.string().ends_with(store::journal_suffix) && !has_answered(file))
        texts[file.filename()] = sys::read_file(file).value_or("");
    }
    is_over = is_over || std::ranges::all_of(running_, has_answered);
    if (!is_over) std::this_thread::sleep_for(50ms);
  }

  Answers answers;
  for (const auto& [name, text] : texts) {
    if (text.empty()) continue;
    if (text.front() != accepted) throw std::runtime_error(text.substr(1));
    answers.given.push_back({store::JournalName(name).host, text.substr(1)});
  }
  for (const fs::path& journal : journals_) {
    if (!has_answered(journal) && !is_there(store::Directory::final_snapshot(journal)))
      answers.silent.emplace_back(journal);
  }
  // A second request does not wait for those who have let the first go by.
  if (!answers.given.empty()) std::erase_if(running_, std::not_fn(has_answered));
  return answers;
}

}  // namespace profrun::launch
