#include "protocol/line_builder.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

namespace profrun::protocol {
namespace {

std::string quote(std::string_view value) {
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void LineBuilder::grow(size_t bytes) {
  if (long_text_.empty()) long_text_.assign(short_text_.data(), size_);
  long_text_.resize(2 * (size_ + bytes));
  text_ = long_text_;
}

void LineBuilder::string(std::string_view value, size_t limit) {
  separate();
  const bool plain = std::ranges::all_of(
      value, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
  if (plain && value.size() <= limit) {
    put("\"");
    put(value);
    return put("\"");
  }
  std::string quoted = quote(value);
  while (quoted.size() > limit + 2) {
    size_t keep = value.size() * (limit - 3) / quoted.size();
    while (keep > 0 && (static_cast<unsigned char>(value[keep]) & 0xC0U) == 0x80U) --keep;
    value = value.substr(0, keep);
    quoted = quote(std::string(value) + "...");
  }
  put(quoted);
}

void LineBuilder::seconds(Seconds time) {
  // Whole nanoseconds, which are what a clock gives, print several times as fast.
  constexpr int64_t billion = 1'000'000'000;
  const auto nanoseconds = static_cast<int64_t>(std::clamp(time.count(), 0.0, 1e6) * 1e9 + 0.25);
  if (static_cast<double>(nanoseconds) / 1e9 != time.count()) return number(time.count());
  whole(nanoseconds / billion);
  std::array<char, 10> decimals;
  std::to_chars(decimals.begin(), decimals.end(), billion + nanoseconds % billion);
  decimals.front() = '.';
  put({decimals.data(), decimals.size()});
}

void LineBuilder::number(double value) {
  if (std::isfinite(value)) return digits(value);
  begin(std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
}

}  // namespace profrun::protocol
