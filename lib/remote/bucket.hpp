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

  /// Copies what has changed. A journal that is growing arrives as far as it had got.
  void upload(const store::Directory& directory) const;
  /// As upload(), and then the final snapshots, which so show whose uploads are whole.
  void upload_at_end(const store::Directory& directory) const;
  void upload_reports(const store::Directory& directory) const;
  /// How many launchers have been through upload_at_end().
  [[nodiscard]] int64_t ended_launchers() const;

  Rclone rclone;

 private:
  std::string url_;
};

/// A temporary copy of the runs or the traces at a URL.
class Download {
 public:
  explicit Download(const std::string& url);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  sys::TemporaryDirectory folder_;
  std::filesystem::path path_;
};

}  // namespace profrun::remote
