#pragma once

#include "remote/rclone.hpp"
#include "store/directory.hpp"
#include "sys/temporary_directory.hpp"

namespace profrun::remote {

/// Whether it begins with s3:// or gs://.
bool is_url(const std::string& path);

/// A run directory in object storage. Everything here throws std::runtime_error with the cause.
class Bucket {
 public:
  explicit Bucket(std::string url);

  [[nodiscard]] const std::string& url() const { return url_; }
  void descend(const std::string& folder) { url_ += "/" + folder; }
  /// rclone's name for a path below the URL.
  [[nodiscard]] std::string path(const std::string& below = "") const;

  struct Object {
    std::filesystem::path path;  ///< Below the URL.
    std::chrono::seconds age;
  };
  /// The objects directly in a folder below the URL.
  [[nodiscard]] std::vector<Object> list(const std::filesystem::path& folder) const;

  /// These paths are below both places.
  using Files = std::vector<std::filesystem::path>;
  /// Copies those that differ.
  void upload(const std::filesystem::path& folder, const Files& files) const;
  /// The same for all of a folder, without a look at what is there.
  void overwrite(const std::filesystem::path& folder) const;
  /// Keeps what `folder` has already.
  void copy_within(const Files& files, const std::string& folder) const;
  void remove(const Files& files) const;
  /// Only profrun's own, of all that the directory may hold.
  void upload_reports(const store::Directory& directory, const std::string& filename) const;

  Rclone rclone;

 private:
  void run_on(const Files& files, std::vector<std::string> command) const;

  std::string url_;
};

/// A temporary copy of the runs or the traces at a URL.
class Download {
 public:
  explicit Download(const std::string& url, const std::function<std::string()>& cause_to_stop = {});

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  sys::TemporaryDirectory folder_;
  std::filesystem::path path_;
};

}  // namespace profrun::remote
