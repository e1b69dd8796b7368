#include "report/numbers.hpp"

#include <fmt/format.h>

#include <cmath>

#include "sys/text.hpp"

namespace profrun::report {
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

  // Python's is not C's %g: it turns to an exponent one digit sooner, and keeps a ".0".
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

std::string milliseconds(Seconds time) { return fmt::format("{:.3f}", time.count() * 1e3); }

std::string share_text(Seconds part, Seconds whole) {
  return whole > Seconds{} ? fmt::format("{:.1f}%", 100 * part / whole) : "-";
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.1f} TiB", bytes / 1024);
}

std::string si_text(double value) {
  if (value < 1000) return fmt::format("{:.0f}", value);
  for (const char* prefix : {"k", "M", "G", "T"}) {
    value /= 1000;
    if (value < 999.5) return analysis::three_digits(value) + " " + prefix;
  }
  return analysis::three_digits(value / 1000) + " P";
}

}  // namespace profrun::report
