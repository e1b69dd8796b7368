#include "arguments.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include <CLI/CLI.hpp>

#include "sys/fd.hpp"

namespace profrun::app {
namespace {

class Help : public CLI::Formatter {
 public:
  explicit Help(std::string usage) : usage_(std::move(usage)) { column_width(32); }
  std::string make_usage(const CLI::App*, std::string) const override {
    return "\n" + usage_ + "\n";
  }
  std::string make_positionals(const CLI::App*) const override { return ""; }

 private:
  std::string usage_;
};

/// The options in the form that CLI11 needs, the last first.
Words for_cli11(Words words) {
  Words result;
  for (std::string& word : words) {
    const bool is_long = word.starts_with("--");
    // torchrun takes --nproc_per_node as well as --nproc-per-node.
    if (is_long) std::replace(word.begin(), std::ranges::find(word, '='), '_', '-');
    // CLI11 would take the next word for the value of `--option=`.
    const bool empty_value = is_long && word.find('=') == word.size() - 1;
    result.push_back(empty_value ? word.substr(0, word.size() - 1) : word);
    if (empty_value) result.emplace_back();
  }
  return {result.rbegin(), result.rend()};
}

}  // namespace

Arguments::Arguments(const std::string& usage, const std::string& description,
                     const std::string& examples)
    : app_(std::make_unique<CLI::App>(description)) {
  app_->formatter(std::make_shared<Help>(usage));
  app_->footer(examples);
  app_->allow_extras();
}

Arguments::~Arguments() = default;

void Arguments::flag(const std::string& names, bool& value, const std::string& help) {
  app_->add_flag(names, value, help)->group(group_);
}

void Arguments::option(const std::string& names, const std::string& placeholder,
                       const std::string& help, const Setter& set) {
  const std::string name = names.substr(names.find("--"));
  const auto take = [set, name](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        set(value);
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(
            fmt::format("{} {}: {}", name, value.empty() ? "''" : value, error.what()));
      }
    }
    return true;
  };
  app_->add_option(names, CLI::callback_t(take), help)
      ->type_name(placeholder)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->group(group_);
}

void Arguments::version(const std::string& text) { app_->set_version_flag("--version", text); }

std::optional<Words> Arguments::parse(Words words) {
  const auto dashes = std::ranges::find(words, "--");
  const Words literal(dashes == words.end() ? dashes : dashes + 1, words.end());
  try {
    app_->parse(for_cli11({words.begin(), dashes}));
  } catch (const CLI::Success& done) {
    app_->exit(done);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(std::string(error.what()) + "; see --help");
  }
  Words rest = app_->remaining();
  // Only the first word counts: a later one may be an option of a command that lacks its "--".
  if (!rest.empty() && rest.front().starts_with('-')) throw UnknownOption(rest.front());
  rest.insert(rest.end(), literal.begin(), literal.end());
  return rest;
}

int64_t whole_number(const std::string& text, int64_t least, int64_t most) {
  const auto number = protocol::parse_whole(text);
  if (!number) throw std::invalid_argument("that is not a whole number");
  if (*number < least) {
    throw std::invalid_argument(least == 0 ? "it must not be negative"
                                           : fmt::format("it must be at least {}", least));
  }
  if (*number > most) throw std::invalid_argument(fmt::format("it must be at most {}", most));
  return *number;
}

double positive_number(const std::string& text, bool zero_is_allowed) {
  char* end = nullptr;
  const double number = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !std::isfinite(number)) {
    throw std::invalid_argument("that is not a number");
  }
  if (number < 0 || (number == 0 && !zero_is_allowed)) {
    throw std::invalid_argument(zero_is_allowed ? "it must not be negative" : "it must be above 0");
  }
  return number;
}

std::chrono::duration<double> duration(const std::string& text, bool zero_is_allowed) {
  const std::map<std::string, double> units = {{"ms", 1e-3}, {"s", 1},    {"sec", 1},   {"m", 60},
                                               {"min", 60},  {"h", 3600}, {"d", 86'400}};
  if (text.empty() || std::isalpha(static_cast<unsigned char>(text.back())) == 0)
    return std::chrono::duration<double>(positive_number(text, zero_is_allowed));
  double seconds = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t letters = text.find_first_not_of("0123456789.-", at);
    const size_t end = std::min(text.find_first_of("0123456789", letters), text.size());
    const auto unit = units.find(text.substr(letters, end - letters));
    if (unit == units.end())
      throw std::invalid_argument("that is not a number of seconds, or a time such as 10m or 2h");
    seconds += unit->second * positive_number(text.substr(at, letters - at), true);
    at = end;
  }
  if (seconds == 0 && !zero_is_allowed) throw std::invalid_argument("it must be above 0");
  return std::chrono::duration<double>(seconds);
}

size_t choice(const std::string& text, const std::vector<std::string_view>& choices) {
  const auto found = std::ranges::find(choices, text);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  throw std::invalid_argument(fmt::format("choose one of {}", fmt::join(choices, ", ")));
}

void print(std::string_view text) {
  if (!sys::write_all(STDOUT_FILENO, text)) sys::throw_errno("cannot write to stdout");
}

}  // namespace profrun::app
