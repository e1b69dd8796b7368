#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/rank_set.hpp"

namespace CLI {
class App;
}

namespace profrun::app {

using Words = std::vector<std::string>;

struct UnknownOption : std::invalid_argument {
  explicit UnknownOption(const std::string& its_word)
      : std::invalid_argument("unknown option " + its_word + "; see --help"), word(its_word) {}

  std::string word;
};

/// A command's options. The only user of CLI11, which gets every value as text: it would read 010
/// as 8. Errors are std::invalid_argument, with one line that names the option.
class Arguments {
 public:
  /// Takes an option's text. What it throws as std::invalid_argument is put after the option.
  using Setter = std::function<void(const std::string&)>;

  Arguments(const std::string& usage, const std::string& description, const std::string& examples);
  ~Arguments();

  /// The heading of the options that follow, in --help.
  void group(std::string name) { group_ = std::move(name); }
  /// `names` is like "-o,--output-dir".
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, const std::string& help,
              const Setter& set);
  void version(const std::string& text);

  /// Gives the words that are not options; none if it has printed the help or the version.
  std::optional<Words> parse(Words words);

 private:
  std::unique_ptr<CLI::App> app_;
  std::string group_ = "Options";
};

int64_t whole_number(const std::string& text, int64_t least, int64_t most = int64_t{1} << 45U);
double positive_number(const std::string& text, bool zero_is_allowed = false);
/// Seconds, or with units as in 90s, 10m, 2h, 1d, 500ms and 1h30m.
std::chrono::duration<double> duration(const std::string& text, bool zero_is_allowed = false);
/// The index of `text` among `choices`.
size_t choice(const std::string& text, const std::vector<std::string_view>& choices);

void print(std::string_view text);

}  // namespace profrun::app
