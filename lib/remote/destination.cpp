#include "remote/destination.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "store/claim.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"

namespace profrun::remote {
namespace {

namespace fs = std::filesystem;
using Objects = std::vector<Bucket::Object>;

/// Object storage has no locks. In a larger job, only the first launcher clears the way.
constexpr int max_launchers_that_clear = 8;

struct EarlierRun {
  store::Header header;
  Objects events;
};

std::optional<store::Header> header_of(const Bucket& bucket, const fs::path& journal) {
  const sys::TemporaryDirectory work;
  sys::replace_file(work.path / "journal",
                    bucket.rclone.output_of({"cat", "--head=1000000", bucket.path(journal)}));
  return store::read_header(work.path / "journal");
}

/// The same rule as in a directory. A launcher counts as live if it has not said that it ended, and
/// its journal is fresh.
bool are_peers(const Bucket& bucket, const Objects& journals, const store::Header& own) {
  const auto has_our_index = [&](const Bucket::Object& journal) {
    return store::JournalName(journal.path).launcher == own.launcher;
  };
  if (own.launchers == 1 || std::ranges::any_of(journals, has_our_index)) return false;
  const auto newest = std::ranges::min(journals, {}, &Bucket::Object::age).age;
  const auto oldest = std::ranges::max(journals, {}, &Bucket::Object::age).age;
  if (std::ssize(journals) < own.launchers && !store::is_of_earlier_rendezvous(own, oldest))
    return true;
  return newest < std::chrono::minutes(2) && bucket.ended_launchers() < std::ssize(journals);
}

std::optional<EarlierRun> earlier_run_in(const Bucket& bucket, const store::Header& own) {
  const Objects events = bucket.list(store::Directory().events());
  Objects journals;
  std::ranges::copy_if(events, std::back_inserter(journals), [](const Bucket::Object& object) {
    return object.path.string().ends_with(store::journal_suffix);
  });
  if (journals.empty()) return std::nullopt;
  const std::optional<store::Header> theirs = header_of(bucket, journals.front().path);
  if ((!theirs || theirs->run_id == own.run_id) && are_peers(bucket, journals, own))
    return std::nullopt;
  return EarlierRun{theirs.value_or(store::Header{.run_id = "unknown"}), events};
}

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

void move_to_previous(const Bucket& bucket, const EarlierRun& earlier) {
  std::vector<fs::path> files = outputs_in(bucket, earlier.header.filename);
  for (const Bucket::Object& object : bucket.list(store::Directory().launchers()))
    files.push_back(object.path);
  std::vector<fs::path> journals;
  for (const Bucket::Object& object : earlier.events) {
    if (object.path.extension() == ".gz") journals.push_back(object.path);
  }
  const sys::TemporaryDirectory work;
  const std::string listed = "--files-from-raw=" + (work.path / "list").string();
  // The journals go last: if this is interrupted, the next run finds the earlier one again.
  for (const std::vector<fs::path>& paths : {files, journals}) {
    std::string list;
    for (const fs::path& path : paths) list += path.string() + "\n";
    sys::replace_file(work.path / "list", list);
    bucket.rclone.run({"copy", bucket.path(), bucket.path(folder_in_previous(earlier.header)),
                       listed, "--ignore-existing", "--retries=2"});
    bucket.rclone.run({"delete", bucket.path(), listed, "--retries=2"});
  }
}

void refuse_foreign_files(const Bucket& bucket, const std::string& filename) {
  for (const Bucket::Object& object : bucket.list("")) {
    if (store::is_output(object.path, filename)) {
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

Destination::Destination(const std::string& url, store::Header header) try
    : bucket(url), header_(std::move(header)) {
  try_writing(bucket, header_);
  if (header_.launchers > max_launchers_that_clear && header_.launcher > 0) {
    if (const auto earlier = earlier_run_in(bucket, header_)) awaited_move_ = earlier->header;
    return;
  }
  clear_earlier_run();
  if (header_.launchers == 1) refuse_foreign_files(bucket, header_.filename);
} catch (const std::runtime_error& error) {
  throw std::runtime_error("the output " + url + " cannot be used: " + error.what());
}

void Destination::clear_earlier_run() const {
  for (int tries_left = header_.launchers > 1 ? 2 : 0;; --tries_left) {
    try {
      if (const auto earlier = earlier_run_in(bucket, header_)) move_to_previous(bucket, *earlier);
      return;
    } catch (const RcloneError&) {
      // A peer may have moved a file first.
      if (tries_left == 0) throw;
    }
  }
}

bool Destination::is_earlier_run_still_there() {
  if (!awaited_move_) return false;
  const std::optional<EarlierRun> found = earlier_run_in(bucket, header_);
  // Once this launcher has copied its own journal, the run itself looks like an earlier one.
  if (!found || found->header.started != awaited_move_->started) awaited_move_.reset();
  return awaited_move_.has_value();
}

void Destination::follow_own_run() {
  if (header_.launchers > 1 || has_been_moved_) return;
  const fs::path folder = folder_in_previous(header_);
  has_been_moved_ = !bucket.list(folder / store::Directory().events()).empty();
  if (has_been_moved_) bucket.descend(folder);
}

bool Destination::upload(const store::Directory& directory) {
  if (is_earlier_run_still_there()) return false;
  follow_own_run();
  bucket.upload(directory);
  return true;
}

void Destination::upload_at_end(const store::Directory& directory) {
  // The first launcher may never have started.
  if (is_earlier_run_still_there()) clear_earlier_run();
  awaited_move_.reset();
  follow_own_run();
  bucket.upload_at_end(directory);
}

}  // namespace profrun::remote
