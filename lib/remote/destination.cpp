#include "remote/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "store/earlier_run.hpp"
#include "store/journal.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"

namespace profrun::remote {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Files = Bucket::Files;

/// Object storage has no locks. In a larger job, only the first launcher clears the way.
constexpr int max_launchers_that_clear = 8;

/// A run's start tells it from others of the same id, and is the same for all who move it.
std::string folder_in_previous(const store::Header& header) {
  return fmt::format("previous/{}.{}", fs::path(header.run_id).filename().string(),
                     std::chrono::floor<std::chrono::milliseconds>(header.started).count());
}

std::vector<fs::path> outputs_in(const Bucket& bucket, const std::string& filename) {
  const store::Directory run;
  std::vector<fs::path> paths;
  for (const fs::path& folder : {run.root, run.traces(), run.logs()}) {
    for (const Bucket::Object& object : bucket.list(folder)) {
      if (store::is_output(object.path, filename)) paths.push_back(object.path);
    }
  }
  return paths;
}

/// Whether a file in events/ is the journal, or continues it.
bool is_part_of(const fs::path& file, const fs::path& journal) {
  return file.native().starts_with(fs::path(journal).replace_extension().native());
}

void move_to_previous(const Bucket& bucket, BucketSite& site, const Files& journals) {
  const store::Header earlier = site.first_header();
  Files files = outputs_in(bucket, earlier.filename);
  std::ranges::copy(site.launchers_files(), std::back_inserter(files));
  // If a peer has done the move meanwhile, those files may be the new run's.
  if (const Files present = site.journals();
      present.empty() || !std::ranges::includes(journals, present))
    return;
  Files events = site.events();
  std::erase_if(events, [](const fs::path& file) {
    return file.native().find(".journal.") == std::string::npos;
  });
  // The journals go last: if this is interrupted, the next run finds the earlier one again.
  for (const Files& paths : {files, events}) {
    bucket.copy_within(paths, folder_in_previous(earlier));
    bucket.remove(paths);
  }
}

/// What a run has written, apart from the snapshots and the journals of other running launchers.
Files finished_files(const store::Claim& claim, const std::string& filename,
                     bool with_own_journal) {
  const store::Directory& directory = claim.directory;
  Files files = store::outputs_in(directory, filename);
  for (const fs::path& journal : directory.journals()) {
    if (journal == claim.journal_path ? !with_own_journal : store::is_live(journal)) continue;
    files.push_back(journal);
    if (const fs::path more = store::Directory::recovered_journal(journal); fs::exists(more))
      files.push_back(more);
  }
  for (fs::path& file : files) file = file.lexically_relative(directory.root);
  return files;
}

/// Those that the bucket no longer needs, once it has these files whole.
Files spare_pieces(const fs::path& root, const Files& files) {
  Files pieces;
  for (const fs::path& file : files) {
    if (!file.native().ends_with(store::journal_suffix)) continue;
    const auto last = static_cast<int64_t>(fs::file_size(root / file)) / store::journal_piece_bytes;
    for (int64_t number = 1; number <= last; ++number)
      pieces.push_back(store::journal_piece(file, number));
  }
  return pieces;
}

void refuse_foreign_files(const Bucket& bucket, BucketSite& site, const std::string& filename) {
  for (const Bucket::Object& object : bucket.list("")) {
    // A peer may have come meanwhile.
    if (store::is_output(object.path, filename) && site.journals().empty()) {
      throw std::runtime_error("its " + object.path.string() +
                               " is not from a profrun run, and would be overwritten");
    }
  }
}

void try_writing(const Bucket& bucket, const store::Header& header) {
  Rclone impatient = bucket.rclone;
  impatient.cause_to_stop = [deadline = sys::monotonic_now() + std::chrono::seconds(30)] {
    return sys::monotonic_now() > deadline ? "its server has not answered in 30 s" : "";
  };
  // A name for each launcher, since Google allows an object only one write a second.
  const std::string name = fmt::format("{}.joined", header.launcher.value_or(::getpid()));
  const sys::TemporaryDirectory work;
  sys::replace_file(work.path / name, "");
  impatient.run({"copyto", "--no-check-dest", work.path / name,
                 bucket.path(store::Directory().launchers() / name)});
}

}  // namespace

Destination::Destination(const std::string& url, store::Header& header) try
    : bucket(url), header_(header) {
  try_writing(bucket, header_);
  for (Bucket inner = bucket; header_.may_have_peers();) {
    inner.descend(header_.run_id);
    BucketSite site(inner, header_);
    if (store::awaits_launcher(site, header_)) bucket = inner;
    if (site.events().empty()) break;
  }
  const bool may_move = header_.launchers <= max_launchers_that_clear || !(header_.launcher > 0);
  const store::Arrival arrival = arrive(may_move);
  if (arrival.kind == store::Arrival::Kind::join) {
    header.replaces = arrival.names();
  } else {
    awaited_move_ = arrival.journals.front();
  }
} catch (const std::runtime_error& error) {
  throw std::runtime_error("the output " + url + " cannot be used: " + error.what());
}

store::Arrival Destination::arrive(bool may_move) {
  using Kind = store::Arrival::Kind;
  BucketSite site(bucket, header_);
  const auto began = sys::monotonic_now();
  for (int moves = 0, failures = 0;;) {
    try {
      store::Arrival arrival =
          store::judge_arrival(site, site.journals(), header_, sys::monotonic_now() - began);
      if (arrival.kind == Kind::join && site.events().empty() && header_.launchers == 1)
        refuse_foreign_files(bucket, site, header_.filename);
      if (arrival.kind == Kind::join || (arrival.kind == Kind::supersede && !may_move))
        return arrival;
      if (arrival.kind == Kind::in_use) bucket.descend(header_.run_id);
      if (arrival.kind == Kind::wait) std::this_thread::sleep_for(1s);
      if (arrival.kind != Kind::supersede) continue;
      if (++moves > 5) throw std::runtime_error("the earlier run there cannot be moved away");
      move_to_previous(bucket, site, arrival.journals);
    } catch (const RcloneError&) {
      // A peer may have moved a file first.
      if (!header_.may_have_peers() || ++failures > 2) throw;
    }
  }
}

bool Destination::is_earlier_run_still_there() {
  if (!awaited_move_) return false;
  BucketSite site(bucket, header_);
  const Files journals = site.journals();
  // The first launcher moves nothing if a peer has joined before it, and that goes on.
  const auto is_running_peer = [&](const fs::path& each) {
    return store::JournalName(each).job == store::JournalName::job_of(header_) &&
           site.liveness(each) != store::Liveness::ended;
  };
  if (std::ranges::count(journals, *awaited_move_) == 0 ||
      std::ranges::any_of(journals, is_running_peer))
    awaited_move_.reset();
  return awaited_move_.has_value();
}

void Destination::follow_own_run(const store::Claim& claim) {
  if (header_.launchers > 1 || has_been_moved_) return;
  const fs::path folder = folder_in_previous(header_);
  if (bucket.list(folder / store::Directory().events()).empty()) return;
  // A piece that was on its way during the move must not stay in the later run.
  Files strays;
  for (const Bucket::Object& object : bucket.list(store::Directory().events())) {
    if (is_part_of(object.path, claim.journal_path.lexically_relative(claim.directory.root)))
      strays.push_back(object.path);
  }
  bucket.copy_within(strays, folder);
  bucket.remove(strays);
  bucket.descend(folder);
  has_been_moved_ = true;
  full_pieces_ = 0;
}

bool Destination::upload_files(const store::Claim& claim) {
  if (is_earlier_run_still_there()) return false;
  follow_own_run(claim);
  bucket.upload(claim.directory.root, finished_files(claim, header_.filename, false));
  return true;
}

bool Destination::upload_new_journal_pieces(const store::Claim& claim) {
  // Few enough for one round, after an outage too.
  constexpr int64_t most_pieces = 256;
  if (is_earlier_run_still_there()) return false;
  follow_own_run(claim);
  const sys::Fd journal = sys::open_fd(claim.journal_path, O_RDONLY);
  const sys::TemporaryDirectory work;
  const fs::path copy = store::Directory{work.path}.events() / claim.journal_path.filename();
  fs::create_directory(copy.parent_path());
  int64_t number = full_pieces_;
  for (; number < full_pieces_ + most_pieces; ++number) {
    const std::string bytes = sys::read_at(journal.get(), number * store::journal_piece_bytes,
                                           store::journal_piece_bytes);
    if (!bytes.empty()) sys::replace_file(store::journal_piece(copy, number), bytes);
    if (std::ssize(bytes) < store::journal_piece_bytes) break;
  }
  bucket.overwrite(work.path);
  full_pieces_ = number;
  return true;
}

void Destination::upload_at_end(const store::Claim& claim) {
  // The first launcher may never have started.
  if (is_earlier_run_still_there()) arrive(true);
  awaited_move_.reset();
  follow_own_run(claim);
  const store::Directory& directory = claim.directory;
  const Files files = finished_files(claim, header_.filename, true);
  bucket.upload(directory.root, files);
  // The marks come first, since a snapshot without one stands for success.
  for (const auto file_of : {store::Directory::failure_mark, store::Directory::final_snapshot}) {
    Files ends;
    for (const fs::path& journal : files) {
      if (journal.native().ends_with(store::journal_suffix) &&
          fs::exists(directory.root / file_of(journal)))
        ends.push_back(file_of(journal));
    }
    bucket.upload(directory.root, ends);
  }
  try {
    bucket.remove(spare_pieces(directory.root, files));
  } catch (const RcloneError&) {
    return;  // The credentials need not allow it, and readers prefer the whole journal.
  }
}

}  // namespace profrun::remote
