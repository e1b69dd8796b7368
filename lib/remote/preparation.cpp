#include "remote/preparation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include <boost/scope_exit.hpp>

#include "store/claim.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"

namespace profrun::remote {
namespace {

namespace fs = std::filesystem;
using Objects = std::vector<Bucket::Object>;

/// Object storage has no locks. In a larger job, only the first launcher clears the way.
constexpr int max_launchers_that_clear = 8;

std::optional<store::Header> header_of(const Bucket& bucket, const fs::path& journal,
                                       const fs::path& work) {
  sys::replace_file(work / "journal",
                    bucket.rclone.output_of({"cat", "--head=1000000", bucket.path(journal)}));
  return store::read_header(work / "journal");
}

/// The same rule as in a directory, but without knowing who is live.
bool are_peers(const Objects& journals, const std::optional<store::Header>& theirs,
               const store::Header& own) {
  const auto is_earlier = [&](const Bucket::Object& journal) {
    return store::JournalName(journal.path).launcher == own.launcher ||
           store::is_of_earlier_rendezvous(own, journal.age);
  };
  return std::ssize(journals) < own.launchers && (!theirs || theirs->run_id == own.run_id) &&
         std::ranges::none_of(journals, is_earlier);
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

/// `events` are the objects in events/.
void move_to_previous(const Bucket& bucket, const store::Header& earlier, const Objects& events,
                      const fs::path& work) {
  // Its start tells it from other runs of the same id, and is the same for all who move it.
  const std::string target =
      fmt::format("previous/{}.{}", fs::path(earlier.run_id).filename().string(),
                  std::chrono::floor<std::chrono::seconds>(earlier.started).count());
  std::vector<fs::path> files = outputs_in(bucket, earlier.filename);
  for (const Bucket::Object& object : bucket.list(store::Directory().launchers()))
    files.push_back(object.path);
  std::vector<fs::path> journals;
  for (const Bucket::Object& object : events) {
    if (object.path.extension() == ".gz") journals.push_back(object.path);
  }
  // The journals go last: if this is interrupted, the next run finds the earlier one again.
  for (const std::vector<fs::path>& paths : {files, journals}) {
    std::string list;
    for (const fs::path& path : paths) list += path.string() + "\n";
    sys::replace_file(work / "list", list);
    const std::string listed = "--files-from-raw=" + (work / "list").string();
    bucket.rclone.run({"copy", bucket.path(), bucket.path(target), listed, "--retries=2"});
    bucket.rclone.run({"delete", bucket.path(), listed, "--retries=2"});
  }
}

void clear_earlier_run(const Bucket& bucket, const store::Header& header, const fs::path& work) {
  const Objects events = bucket.list(store::Directory().events());
  Objects journals;
  std::ranges::copy_if(events, std::back_inserter(journals), [](const Bucket::Object& object) {
    return object.path.string().ends_with(store::journal_suffix);
  });
  if (!journals.empty()) {
    const std::optional<store::Header> theirs = header_of(bucket, journals.front().path, work);
    if (!are_peers(journals, theirs, header))
      move_to_previous(bucket, theirs.value_or(store::Header{.run_id = "unknown"}), events, work);
  } else if (header.launchers == 1) {
    for (const Bucket::Object& object : bucket.list("")) {
      if (store::is_output(object.path, header.filename)) {
        throw std::runtime_error("its " + object.path.string() +
                                 " is not from a profrun run, and would be overwritten");
      }
    }
  }
}

}  // namespace

Bucket prepare_bucket(const std::string& url, const store::Header& header) try {
  Bucket bucket(url);
  const fs::path work = sys::make_private_directory("profrun-");
  BOOST_SCOPE_EXIT_ALL(&) {
    std::error_code ignored;
    fs::remove_all(work, ignored);
  };
  Rclone impatient = bucket.rclone;
  impatient.cause_to_stop = [deadline = sys::monotonic_now() + std::chrono::seconds(30)] {
    return sys::monotonic_now() > deadline ? "its server has not answered in 30 s" : "";
  };
  // A name for each launcher, since Google allows an object only one write a second.
  const std::string probe = fmt::format("{}.joined", header.launcher.value_or(::getpid()));
  sys::replace_file(work / probe, "");
  impatient.run({"copyto", "--no-check-dest", work / probe,
                 bucket.path(store::Directory().launchers() / probe)});
  if (header.launchers > max_launchers_that_clear && header.launcher > 0) return bucket;
  try {
    clear_earlier_run(bucket, header, work);
  } catch (const RcloneError&) {
    // A peer may have moved a file first.
    if (header.launchers == 1) throw;
    clear_earlier_run(bucket, header, work);
  }
  return bucket;
} catch (const std::runtime_error& error) {
  throw std::runtime_error("the output " + url + " cannot be used: " + error.what());
}

}  // namespace profrun::remote
