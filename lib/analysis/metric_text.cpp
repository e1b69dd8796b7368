#include "analysis/metric_text.hpp"

#include <fmt/format.h>

#include <cmath>

#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

std::string without_trailing_zeros(std::string digits, size_t decimals_kept) {
  const size_t point = digits.find('.');
  digits.resize(std::max(digits.find_last_not_of('0') + 1, point + 1 + decimals_kept));
  if (digits.back() == '.') digits.pop_back();
  return digits;
}

}  // namespace

std::string metric_text(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  if (value == 0) return "0";
  if (value == std::floor(value)) return fmt::format("{:.0f}", value);

  // C's %.4g will not do: Python turns to an exponent one digit sooner, and keeps a ".0".
  const std::string scientific = fmt::format("{:.3e}", value);
  const size_t e = scientific.find('e');
  const int exponent = std::stoi(scientific.substr(e + 1));
  if (exponent < -4 || exponent >= 3) {
    return without_trailing_zeros(scientific.substr(0, e), 0) + scientific.substr(e);
  }
  return without_trailing_zeros(fmt::format("{:.{}f}", value, 3 - exponent), 1);
}

std::string metric_text(const protocol::Value& value) {
  if (const auto* number = std::get_if<double>(&value)) return metric_text(*number);
  return sys::printable(std::get<std::string>(value));
}

}  // namespace profrun::analysis
