#include "gates/condition.hpp"

#include <charconv>
#include <cmath>
#include <stdexcept>

namespace profrun::gates {
namespace {

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t");
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

bool is_word(const std::string& text) {
  return !text.empty() && text.find_first_not_of(
                              "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") ==
                              std::string::npos;
}

[[noreturn]] void refuse(const std::string& cause) {
  throw std::invalid_argument(cause + "; write it in quotes, as in 'step_time_ms.p50>120'");
}

}  // namespace

Condition Condition::parse(const std::string& text) {
  const size_t sign = text.find_last_of("<>");
  if (sign == std::string::npos) refuse("it has no <, <=, > or >=");
  Condition condition{.key = trimmed(text.substr(0, sign)),
                      .is_above = text[sign] == '>',
                      .or_equal = text[sign + 1] == '='};

  const std::string number = trimmed(text.substr(sign + (condition.or_equal ? 2 : 1)));
  const char* const end = number.data() + number.size();
  const auto [stop, error] =
      std::from_chars(number.data() + (number.starts_with('+') ? 1 : 0), end, condition.limit);
  if (error != std::errc() || stop != end || !std::isfinite(condition.limit))
    refuse("it must end in a number");

  const std::string& key = condition.key;
  const size_t first = key.find('.');
  const size_t last = key.rfind('.');
  condition.path = {key.substr(0, first)};
  if (last != first) condition.path.push_back(key.substr(first + 1, last - first - 1));
  if (last != std::string::npos) condition.path.push_back(key.substr(last + 1));
  if (!is_word(condition.path.front()) || !is_word(condition.path.back()) || last == first + 1) {
    refuse("it must begin with a dotted key of summary.json's fit stage, and have one comparison");
  }
  return condition;
}

bool Condition::holds(double value) const {
  return value == limit ? or_equal : (value > limit) == is_above;
}

}  // namespace profrun::gates
