#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace profrun::store {

/// Masks all that profrun writes: the secrets that it has found in the command and in the
/// environment, wherever the job repeats them, and anything else that has the shape of one.
class Secrets {
 public:
  Secrets() = default;
  /// `environment` has NAME=VALUE.
  explicit Secrets(const std::vector<std::string>& command,
                   const std::vector<std::string>& environment = {});
  /// Those of this process's environment, for a command that has no job.
  static const Secrets& of_environment();

  /// The command, with *** in place of each secret.
  [[nodiscard]] const std::vector<std::string>& masked_command() const { return masked_command_; }

  /// Overwrites the secrets with stars, in text or in JSON, and gives whether it found any.
  bool mask(std::string& text) const;

 private:
  struct Known {
    std::string spelling;
    /// A password such as "pytorch" is left alone in a path, and in the name of a field or a
    /// metric.
    bool is_ordinary_word;
  };

  void remember(const std::string& value);

  std::vector<std::string> masked_command_;
  std::vector<Known> known_;
};

/// Masks a stream that arrives in pieces. It holds an unfinished line back, since the rest of a
/// secret may follow. No byte changes its place in the stream.
class MaskedStream {
 public:
  explicit MaskedStream(const Secrets& secrets) : secrets_(&secrets) {}

  /// Gives what is ready.
  std::string add(std::string_view piece);
  /// Gives what was held back.
  std::string finish();
  [[nodiscard]] size_t held_bytes() const { return held_.size(); }

 private:
  const Secrets* secrets_;
  std::string held_;
};

}  // namespace profrun::store
