#pragma once

#include <filesystem>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace profrun::remote {

struct RcloneError : std::runtime_error {
  RcloneError(const std::string& cause, int its_status)
      : std::runtime_error(cause), status(its_status) {}

  [[nodiscard]] bool is_not_found() const { return status == 3 || status == 4; }

  int status;
};

/// Runs rclone with the credentials that the user's cloud tools would use. Call it only in a
/// process with one thread.
class Rclone {
 public:
  /// Throws std::runtime_error if it is not installed.
  Rclone();

  /// Gives its stdout, or throws RcloneError.
  [[nodiscard]] std::string output_of(const std::vector<std::string>& arguments) const;
  void run(const std::vector<std::string>& arguments) const {
    static_cast<void>(output_of(arguments));
  }

  /// Asked many times a second while rclone runs. It is killed once this gives a cause.
  std::function<std::string()> cause_to_stop = [] { return ""; };

 private:
  std::filesystem::path program_;
};

}  // namespace profrun::remote
