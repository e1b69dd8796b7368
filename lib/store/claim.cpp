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
#include <thread>

#include <boost/scope_exit.hpp>

#include "store/board.hpp"
#include "store/earlier_run.hpp"
#include "store/joining.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::store {
namespace {

namespace fs = std::filesystem;

using namespace std::chrono_literals;

class DirectorySite : public Site {
 public:
  DirectorySite(Directory directory, const Header& header, LivenessJudge judge)
      : directory_(std::move(directory)),
        job_(JournalName::job_of(header)),
        judge_(judge),
        is_alone_(!header.may_have_peers()) {}

  std::vector<Path> journals() override {
    has_listed_live_files_ = false;
    return directory_.journals();
  }
  Liveness liveness(const Path& journal) override {
    // Only a listing renews gcsfuse's own cache.
    if (!std::exchange(has_listed_live_files_, true)) sys::list_numbers(directory_.live());
    const Liveness state = judge_.of_launcher(journal);
    // Another job may only be suspended, or hidden in /proc as another user's.
    const bool is_foreign = is_alone_ || JournalName(journal).job != job_;
    if (state != Liveness::ended || !is_foreign || !is_locked(journal)) return state;
    return sys::monotonic_now() - began_ < 3s ? Liveness::unsettled : Liveness::running;
  }
  bool has_succeeded(const Path& journal) override {
    return fs::exists(Directory::final_snapshot(journal)) &&
           !fs::exists(Directory::failure_mark(journal));
  }
  std::chrono::nanoseconds age(const Path& journal) override {
    return judge_.age_of(journal).value_or(0s);
  }

 private:
  Directory directory_;
  std::string job_;
  LivenessJudge judge_;
  bool is_alone_;
  std::chrono::nanoseconds began_ = sys::monotonic_now();
  bool has_listed_live_files_ = false;
};

struct Probe {
  LivenessJudge judge;
  bool can_rename = false;
};

/// Writes a byte, since creating an empty file would succeed on a full disk. Throws if it cannot.
Probe probe(const Directory& directory) {
  const fs::path file = directory.events() / fmt::format(".draft-{}", std::random_device()());
  const fs::path renamed = file.string() + "-renamed";
  BOOST_SCOPE_EXIT_ALL(&) {
    for (const fs::path& each : {file, renamed}) ::unlink(each.c_str());
  };
  sys::Fd fd = sys::open_fd(file, O_WRONLY | O_CREAT | O_EXCL);
  if (!sys::write_all(fd.get(), "\n") || ::close(fd.release()) != 0) sys::throw_errno(file);
  const Probe found{LivenessJudge(fs::last_write_time(file)),
                    ::rename(file.c_str(), renamed.c_str()) == 0};
  if (!found.can_rename && !sys::move_file(file, renamed)) sys::throw_errno(file);
  return found;
}

void refuse_foreign_files(const Directory& directory, const Header& header) {
  // In this order, since a peer writes its journal before any other file.
  const std::vector<fs::path> files = outputs_in(directory, header.filename);
  if (files.empty() || !directory.journals().empty()) return;
  throw std::runtime_error(
      fmt::format("its {} is not from a profrun run, and would be overwritten; move it, or choose "
                  "another directory with -o",
                  files.front().lexically_relative(directory.root).string()));
}

/// Whether a launcher of another job has arrived at the same moment.
bool has_met_rival(const Claim& claim, const Header& header) {
  const std::string job = JournalName::job_of(header);
  return std::ranges::any_of(claim.directory.journals(), [&](const fs::path& each) {
    return each != claim.journal_path &&
           !(header.may_have_peers() && JournalName(each).job == job) && is_live(each);
  });
}

bool link_as_latest(const fs::path& run) {
  try {
    sys::replace_file(default_directory,
                      [&](const fs::path& draft) { fs::create_directory_symlink(run, draft); });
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
bool has_own_host(const std::vector<fs::path>& journals) {
  return std::ranges::any_of(
      journals, [](const fs::path& each) { return JournalName(each).host == sys::host_name(); });
}

/// Creates the journal. Gives false, and leaves nothing, if it has to look again.
bool enter(Claim& claim, const Header& header, bool minds_rivals) {
  Board::create(claim.directory);
  presence::sign(claim.journal_path);
  claim.journal = sys::open_fd(claim.journal_path, O_RDWR | O_CREAT | O_EXCL);
  ::flock(claim.journal.get(), LOCK_EX);
  if (!minds_rivals || !has_met_rival(claim, header)) return true;
  ::unlink(claim.journal_path.c_str());
  presence::withdraw(claim.journal_path);
  return false;
}

Arrival look(Site& site, const std::vector<fs::path>& journals, const Header& header,
             const LivenessJudge& judge, bool is_staging, std::chrono::nanoseconds waited) {
  if (journals.empty()) return {};
  // Half of an earlier run would look like a job with room for this launcher.
  const Move move = state_of_move(journals.front(), judge);
  if (move == Move::under_way) return {Arrival::Kind::wait};
  if ((move == Move::abandoned || (is_staging && !header.launcher && has_own_host(journals))) &&
      std::ranges::none_of(journals, is_live))
    return {Arrival::Kind::supersede, journals};
  return judge_arrival(site, journals, header, waited);
}

/// Two commands on one host that only share a name may not be meant as one job.
std::string notice_of_joining(const std::vector<fs::path>& peers, const Header& header) {
  if (peers.empty() || header.launchers > 1 || header.launcher) return "";
  const std::optional<Header> first = read_header(peers.front());
  return first && first->host == header.host && first->command != header.command
             ? "joining the running job " + header.run_id +
                   "; for a run of its own, give another --run-id"
             : "";
}

/// None if another job is running there.
std::optional<Claim> try_claim(const fs::path& path, Header& header, bool is_staging) {
  fs::create_directories(path);
  const Directory directory{fs::canonical(path)};
  if (::access(directory.root.c_str(), W_OK) != 0) sys::throw_errno(path.string());
  sys::make_folder_nofollow(directory.events());
  const auto [judge, can_rename] = probe(directory);
  Claim claim{directory, path, directory.events() / JournalName::make(header), {}, can_rename};
  DirectorySite site(directory, header, judge);
  std::random_device random;
  const auto began = sys::monotonic_now();
  for (int moves = 0;;) {
    const auto waited = sys::monotonic_now() - began;
    const std::vector<fs::path> journals = site.journals();
    const Arrival arrival = look(site, journals, header, judge, is_staging, waited);
    if (arrival.kind == Arrival::Kind::in_use) return std::nullopt;
    if (arrival.kind == Arrival::Kind::join) {
      if (journals.empty()) refuse_foreign_files(directory, header);
      if (enter(claim, header, waited < 1min)) {
        if (header.replaces.empty()) header.replaces = arrival.names();
        claim.notice = notice_of_joining(journals, header);
        return claim;
      }
    } else if (arrival.kind == Arrival::Kind::supersede &&
               move_to_previous(directory, arrival.journals, judge)) {
      if (++moves > 5) throw std::runtime_error("the earlier run there cannot be moved away");
      continue;
    }
    // Thousands may be waiting, and must leave the file system to the one that works.
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 4, 1s) +
                                (20 + random() % 80) * 1ms);
  }
}

/// A launcher with peers must not fail their job, so it gives way to one that has the directory.
Claim claim(const fs::path& given, Header& header, bool is_staging) {
  fs::path path = given;
  for (fs::path inner = given / header.run_id;
       header.may_have_peers() && fs::exists(Directory{inner}.events()); inner /= header.run_id) {
    if (DirectorySite site({inner}, header, LivenessJudge()); awaits_launcher(site, header))
      path = inner;
  }
  for (;; path /= header.run_id) {
    if (std::optional<Claim> claimed = try_claim(path, header, is_staging)) {
      if (path != given)
        claimed->notice = "another run is using the output directory, so this one goes to " +
                          claimed->directory.root.string();
      return std::move(*claimed);
    }
    if (!header.may_have_peers())
      throw std::runtime_error(
          "another run is using it; choose another with -o, or wait for that run");
  }
}

}  // namespace

Claim claim_directory(const std::optional<std::string>& output, Header& header, bool is_staging) {
  const fs::path path = output ? fs::path(*output) : fs::path(default_parent) / header.run_id;
  if (path.string().find("://") != std::string::npos) {
    throw std::runtime_error("the output directory " + path.string() +
                             " is a URL, and only those with s3:// or gs:// are known");
  }
  const std::string problem = "the output directory " + path.string() + " cannot be ";
  try {
    Claim claimed = claim(path, header, is_staging);
    if (!output) ignore_in_git(default_parent);
    if (!output && link_as_latest(claimed.shown.lexically_relative(default_parent)))
      claimed.shown = default_directory;
    return claimed;
  } catch (const std::system_error& error) {
    throw std::runtime_error(problem + "written: " + error.code().message() +
                             "; choose another with -o");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(problem + "used: " + error.what());
  }
}

bool has_lost_directory(const Claim& claim) {
  std::error_code ignored;
  if (fs::exists(claim.journal_path, ignored)) return false;
  return std::ranges::any_of(
      sys::list_directory(claim.directory.root / "previous"), [&](const fs::path& run) {
        return fs::exists(Directory{run}.events() / claim.journal_path.filename(), ignored);
      });
}

bool retire(const Claim& claim, const Header& header, bool has_succeeded) {
  const Directory& directory = claim.directory;
  if (header.may_have_peers() && !has_succeeded)
    sys::open_file_nofollow(Directory::failure_mark(claim.journal_path), O_WRONLY);
  presence::begin_ending(claim.journal_path);
  ::flock(claim.journal.get(), LOCK_UN);
  if (!header.may_have_peers()) return true;
  if (presence::is_any_running(directory, LivenessJudge::after(claim.journal_path))) return false;
  // Several may find no other. One that was taken for dead, or comes late, changes the name.
  const fs::path turn = directory.launchers() /
                        fmt::format("{}-{}.reported", directory.journals().size(),
                                    std::ranges::count(sys::list_directory(directory.launchers()),
                                                       snapshot_suffix, &fs::path::extension));
  return sys::try_open_fd(turn, O_WRONLY | O_CREAT | O_EXCL) || errno != EEXIST;
}

void leave(const Claim& claim, bool is_last, bool keeps_snapshots) {
  const Directory& directory = claim.directory;
  std::error_code ignored;
  if (is_last && !fs::is_symlink(directory.launchers(), ignored) &&
      !fs::is_symlink(directory.live(), ignored)) {
    // A launcher that is arriving just now keeps its own file.
    for (const fs::path& file : sys::list_directory(directory.live())) {
      if (file.extension() != ".running" && file.stem() != claim.journal_path.stem().stem())
        fs::remove_all(file, ignored);
    }
    for (const fs::path& file : sys::list_directory(directory.launchers())) {
      if (!keeps_snapshots) ::unlink(file.c_str());
    }
  }
  ::unlink(Directory::live_snapshot(claim.journal_path).c_str());
  presence::withdraw(claim.journal_path);
  if (is_last && ::rmdir(directory.live().c_str()) == 0) ::rmdir(directory.launchers().c_str());
}

std::string new_run_id() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  ::localtime_r(&now, &local);
  return fmt::format("{:%Y%m%d-%H%M%S}-{:06x}", local, std::random_device()() & 0xFFFFFFU);
}

}  // namespace profrun::store
