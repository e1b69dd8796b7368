#include "remote/bucket_site.hpp"

#include <algorithm>
#include <ranges>

#include "sys/files.hpp"

namespace profrun::remote {

using namespace std::chrono_literals;
using store::Directory;
using store::Liveness;

std::vector<store::Site::Path> BucketSite::journals() {
  events_.clear();
  ages_.clear();
  launchers_files_.reset();
  first_header_.reset();
  const std::vector<Bucket::Object> objects = bucket_.list(Directory().events());
  for (const auto& [path, age] : objects) {
    events_.push_back(path);
    if (path.native().ends_with(store::journal_suffix)) ages_[path] = age;
  }
  for (const auto& [path, age] : objects) {
    if (const auto journal = ages_.find(Path(path).replace_extension()); journal != ages_.end())
      journal->second = std::min(journal->second, age);
  }
  const auto names = std::views::keys(ages_);
  return {names.begin(), names.end()};
}

const std::set<store::Site::Path>& BucketSite::launchers_files() {
  if (launchers_files_) return *launchers_files_;
  std::set<Path> files;
  for (const Bucket::Object& object : bucket_.list(Directory().launchers()))
    files.insert(object.path);
  return launchers_files_.emplace(std::move(files));
}

const store::Header& BucketSite::first_header() {
  if (first_header_) return *first_header_;
  const sys::TemporaryDirectory work;
  sys::replace_file(
      work.path / "journal",
      bucket_.rclone.output_of({"cat", "--head=1000000", bucket_.path(ages_.begin()->first)}));
  return first_header_.emplace(
      store::read_header(work.path / "journal").value_or(store::Header{.run_id = "unknown"}));
}

Liveness BucketSite::liveness(const Path& journal) {
  if (age(journal) > 3 * journal_upload_period + 2s ||
      launchers_files().contains(Directory::final_snapshot(journal)))
    return Liveness::ended;
  // Another job of one launcher may be moved at any time, since it follows its run to previous/.
  const bool is_peer =
      own_.may_have_peers() && store::JournalName(journal).job == store::JournalName::job_of(own_);
  if (!is_peer && ages_.size() == 1 && first_header().launchers == 1) return Liveness::ended;
  // The times are in whole seconds.
  return age(journal) + 2s < sys::monotonic_now() - began_ ? Liveness::running
                                                           : Liveness::unsettled;
}

bool BucketSite::has_succeeded(const Path& journal) {
  return launchers_files().contains(Directory::final_snapshot(journal)) &&
         !launchers_files().contains(Directory::failure_mark(journal));
}

bool BucketSite::have_all_ended() {
  const std::vector<Path> all = journals();
  return std::ranges::count(launchers_files(), store::snapshot_suffix, &Path::extension) >=
             own_.launchers &&
         std::ranges::all_of(all,
                             [&](const Path& each) { return liveness(each) == Liveness::ended; });
}

}  // namespace profrun::remote
