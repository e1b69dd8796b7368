#include "launch/control/job_contact.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <random>
#include <ranges>
#include <thread>

#include <boost/scope_exit.hpp>

#include "launch/control/socket.hpp"
#include "protocol/json_fields.hpp"
#include "store/board.hpp"
#include "store/presence.hpp"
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
std::optional<Answer> ask_by_socket(const fs::path& journal, const Request& request) {
  const std::optional<store::Header> header = store::read_header(journal);
  for (int tries = 1; header; ++tries) {
    auto reply = send_request({header->scratch}, request);
    if (reply || tries == 40 || !store::is_live(journal)) return reply;
    std::this_thread::sleep_for(50ms);
  }
  return std::nullopt;
}

void add_answer(const fs::path& journal, Answer answer, Answers& answers) {
  if (answer.refusal) throw std::runtime_error(*answer.refusal);
  answers.given[journal] = std::move(answer);
}

struct BoardFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Makes the folder for the request's answers, and puts the request on the board.
void post(const Request& request, const store::Directory& directory) try {
  const fs::path folder = directory.answers(request.id);
  struct stat own{};
  struct stat jobs{};
  // The folder's owner is what the file system makes of this user.
  const bool is_made = ::mkdir(folder.c_str(), S_IRWXU) == 0 && ::stat(folder.c_str(), &own) == 0;
  const int error = errno;
  if (::lstat(directory.board().c_str(), &jobs) == 0 &&
      jobs.st_uid != (is_made ? own.st_uid : ::geteuid()))
    throw std::runtime_error("the job belongs to another user");
  if (!is_made) {
    throw std::system_error(error, std::generic_category(),
                            "the request cannot be left in " + directory.live().string());
  }
  store::Board(directory, own.st_uid).append([&](const auto& /*earlier*/) {
    return std::vector{protocol::to_json(request)};
  });
} catch (const std::runtime_error& error) {
  throw BoardFailure(error.what());
}

/// The signals that would end this process take effect only when this is destroyed.
class DeferredSignals {
 public:
  DeferredSignals() {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : deferred) sigaddset(&blocked, signal);
    sigprocmask(SIG_BLOCK, &blocked, &original_);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() { sigprocmask(SIG_SETMASK, &original_, nullptr); }

  [[nodiscard]] bool has_any() const {
    sigset_t pending;
    sigpending(&pending);
    return std::ranges::any_of(deferred, [&](int signal) {
      return sigismember(&pending, signal) == 1 && sigismember(&original_, signal) == 0;
    });
  }

 private:
  static constexpr std::array deferred = {SIGINT, SIGTERM};
  sigset_t original_{};
};

}  // namespace

JobContact::JobContact(store::Directory directory)
    : directory_(std::move(directory)), journals_(directory_.journals()) {
  const bool has_board = is_there(directory_.board());
  std::ranges::copy_if(journals_, std::back_inserter(running_),
                       [&](const fs::path& each) { return may_be_running(each, has_board); });
  for (const fs::path& journal : running_) {
    if (std::optional<store::Header> header = store::read_header(journal)) {
      header_ = std::move(*header);
      if (header_.may_have_more_launchers)
        header_.launchers = std::max(header_.launchers, static_cast<int>(running_.size()));
      return;
    }
  }
  throw_no_job();
}

void JobContact::throw_no_job() const {
  throw std::runtime_error(
      fmt::format("no running job in {}; name its run directory", directory_.root.string()));
}

Answers JobContact::ask(const Request& request, const std::function<void()>& meanwhile) {
  Answers answers;
  // A container may share the host's name and not its $TMPDIR, and then has only the board.
  if (header_.launchers == 1 || has_board_failed_) answers = ask_by_sockets(request);
  std::string problem;
  if (!answers.given.empty()) {
    meanwhile();
  } else if (is_there(directory_.board()) && !has_board_failed_) {
    try {
      answers = ask_by_board(request, meanwhile);
    } catch (const BoardFailure& failure) {
      problem = failure.what();
    }
    has_board_failed_ = answers.given.empty();
    if (has_board_failed_ && header_.launchers > 1) answers = ask_by_sockets(request);
  }
  if (answers.given.empty()) throw_no_answer(problem);
  for (const fs::path& journal : journals_) {
    if (!answers.given.contains(journal) && !is_there(store::Directory::final_snapshot(journal)))
      answers.silent.push_back(journal);
  }
  // A second request does not wait for those who have let the first go by.
  std::erase_if(running_, [&](const fs::path& each) { return !answers.given.contains(each); });
  return answers;
}

void JobContact::throw_no_answer(const std::string& problem) const {
  if (!problem.empty()) throw std::runtime_error(problem);
  const auto live = std::ranges::find_if(running_, store::is_live);
  if (live == running_.end()) throw_no_job();
  throw std::runtime_error("the launcher on " + store::JournalName(*live).host +
                           " does not answer; it may have been stopped, or lost the run directory");
}

Answers JobContact::ask_by_sockets(const Request& request) const {
  Answers answers;
  for (const fs::path& journal : running_) {
    if (!is_here(journal)) continue;
    if (const auto reply = ask_by_socket(journal, request)) add_answer(journal, *reply, answers);
  }
  return answers;
}

Answers JobContact::ask_by_board(Request request, const std::function<void()>& meanwhile) const {
  std::random_device random;
  request.id = fmt::format("{:08x}{:08x}", random(), random());
  const fs::path folder = directory_.answers(request.id);
  // The request holds for as long as its folder exists, so not even Ctrl-C may leave that behind.
  const DeferredSignals signals;
  BOOST_SCOPE_EXIT_ALL(&) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  post(request, directory_);
  const auto deadline =
      sys::monotonic_now() +
      (request.action == Request::Action::stacks ? longest_wait_for_stacks : 2400ms);
  std::future<void> other_work = std::async(meanwhile);

  Answers answers;
  for (bool is_over = false; !is_over;) {
    is_over = sys::monotonic_now() >= deadline || !is_there(folder) || signals.has_any();
    for (const fs::path& file : sys::list_directory(folder)) {
      const fs::path journal = directory_.events() / file.filename();
      if (!file.string().ends_with(store::journal_suffix) || answers.given.contains(journal))
        continue;
      if (const auto text = sys::read_file(file))
        add_answer(journal, protocol::from_json<Answer>(*text), answers);
    }
    is_over = is_over || std::ranges::includes(answers.given | std::views::keys, running_);
    if (!is_over) std::this_thread::sleep_for(50ms);
  }
  other_work.get();
  return answers;
}

}  // namespace profrun::launch
