#include "remote/bucket.hpp"

#include <algorithm>
#include <ctime>

#include <nlohmann/json.hpp>

namespace profrun::remote {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr size_t scheme_size = std::string_view("s3://").size();
constexpr std::array trace_endings = {".json", ".json.gz", ".sqlite", ".nsys-rep"};

/// The first rule that matches a file decides.
Words copy_command(const std::string& from, const std::string& to, const Words& rules) {
  Words words = {"copy", from, to, "--skip-links", "--local-no-check-updated"};
  for (const std::string& rule : rules) words.push_back("--filter=" + rule);
  return words;
}

/// Of a time such as 2026-12-29T17:00:00.123+01:00.
std::chrono::seconds age_of(const std::string& time) {
  std::tm parts{};
  const size_t zone = time.find_last_of("Z+-");
  const std::string whole_seconds = time.substr(0, std::min(time.find('.'), zone)) +
                                    (zone < time.size() ? time.substr(zone) : "");
  if (::strptime(whole_seconds.c_str(), "%FT%T%z", &parts) == nullptr) return {};
  const long offset = parts.tm_gmtoff;
  return std::chrono::seconds(std::time(nullptr) - (::timegm(&parts) - offset));
}

}  // namespace

bool is_url(const std::string& path) {
  return path.starts_with("s3://") || path.starts_with("gs://");
}

Bucket::Bucket(std::string url) : url_(std::move(url)) {
  while (url_.size() > scheme_size && url_.ends_with('/')) url_.pop_back();
  const fs::path below = url_.substr(scheme_size);
  if (below.empty() || below.is_absolute()) throw std::runtime_error("it names no bucket");
  if (std::ranges::count(below, "..") > 0) throw std::runtime_error("it has .. in its path");
}

std::string Bucket::path(const std::string& below) const {
  return (url_.starts_with("s3") ? ":s3:" : ":gcs:") + url_.substr(scheme_size) +
         (below.empty() ? "" : "/" + below);
}

std::vector<Bucket::Object> Bucket::list(const fs::path& folder) const try {
  std::vector<Object> objects;
  for (const auto& each : nlohmann::json::parse(rclone.output_of(
           {"lsjson", path(folder), "--files-only", "--no-mimetype", "--use-server-modtime"}))) {
    objects.push_back({folder / each.at("Name").get<std::string>(), age_of(each.at("ModTime"))});
  }
  return objects;
} catch (const RcloneError& error) {
  if (error.is_not_found()) return {};
  throw;
} catch (const nlohmann::json::exception&) {
  throw std::runtime_error("rclone's list of its files cannot be read");
}

void Bucket::run_on(const Files& files, Words command) const {
  if (files.empty()) return;
  std::string list;
  for (const fs::path& file : files) list += file.string() + "\n";
  const sys::TemporaryDirectory work;
  sys::replace_file(work.path / "list", list);
  command.push_back("--files-from-raw=" + (work.path / "list").string());
  rclone.run(command);
}

void Bucket::upload(const fs::path& folder, const Files& files) const {
  run_on(files, copy_command(folder, path(), {}));
}

void Bucket::overwrite(const fs::path& folder) const {
  rclone.run({"copy", folder, path(), "--no-check-dest", "--no-traverse"});
}

void Bucket::copy_within(const Files& files, const std::string& folder) const {
  run_on(files, {"copy", path(), path(folder), "--ignore-existing", "--retries=2"});
}

void Bucket::remove(const Files& files) const { run_on(files, {"delete", path(), "--retries=2"}); }

void Bucket::upload_reports(const store::Directory& directory, const std::string& filename) const {
  Files reports;
  for (const fs::path& file : sys::list_directory(directory.root)) {
    if (store::is_output(file.filename(), filename)) reports.push_back(file.filename());
  }
  upload(directory.root, reports);
}

Download::Download(const std::string& url, const std::function<std::string()>& cause_to_stop) try {
  constexpr std::string_view summary = "/summary.json";
  Bucket bucket(url.ends_with(summary) ? url.substr(0, url.size() - summary.size()) : url);
  if (cause_to_stop) bucket.rclone.cause_to_stop = cause_to_stop;
  path_ = folder_.path / bucket.url().substr(scheme_size);
  const bool is_file = std::ranges::any_of(
      trace_endings, [&](const char* ending) { return bucket.url().ends_with(ending); });
  const bool is_run =
      !is_file &&
      std::ranges::any_of(bucket.list(store::Directory().events()), [](const auto& object) {
        return object.path.native().ends_with(store::journal_suffix);
      });
  // The user may keep files of their own beside a run, and checkpoints beside traces.
  Words rules = {"+ /events/**", "+ /traces/rank-*", "+ /summary.json"};
  if (!is_run) {
    rules = {"- previous/**", "- *.speedscope.json", "+ events/**"};
    for (const char* ending : trace_endings) rules.push_back(std::string("+ *") + ending);
  }
  rules.emplace_back("- **");
  bucket.rclone.run(is_file ? Words{"copyto", bucket.path(), path_}
                            : copy_command(bucket.path(), path_, rules));
  if (!fs::exists(path_)) throw std::runtime_error("it holds no run and no trace");
} catch (const std::runtime_error& error) {
  throw std::runtime_error(url + " cannot be read: " + error.what());
}

}  // namespace profrun::remote
