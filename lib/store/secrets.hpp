#pragma once

#include <string>
#include <vector>

namespace profrun::store {

/// The tokens and passwords on a command line. They are known by the name before them
/// (`--hf_token x`, `WANDB_API_KEY=x`, `"password": "x"`), by their place (`user:x@host`,
/// `Bearer x`), or by their own prefix (`hf_`, `ghp_`). That also holds inside a shell's script.
class Secrets {
 public:
  Secrets() = default;
  /// `environment` has NAME=VALUE. A secret variable counts if its value occurs in the command.
  explicit Secrets(std::vector<std::string> command,
                   const std::vector<std::string>& environment = {});

  /// The command, with *** in place of each secret.
  [[nodiscard]] const std::vector<std::string>& masked_command() const { return masked_command_; }

  /// Overwrites the secrets with stars where the job repeats them, in text or in JSON, and gives
  /// whether it found any. Numbers and words of under 6 bytes stay, since they occur by chance.
  bool mask(std::string& text) const;

 private:
  void remember(const std::string& value);

  std::vector<std::string> masked_command_;
  std::vector<std::string> values_;
};

}  // namespace profrun::store
