#pragma once

#include <rapidjson/encodings.h>

#include <exception>

namespace profrun::sys {

/// UTF-8 for RapidJSON's reader. With its own, version 1.1.0 turns the escape of a lone low
/// surrogate into bytes that are not UTF-8.
struct StrictUtf8 : rapidjson::UTF8<> {
  struct LoneSurrogate : std::exception {};

  template <typename Stream>
  static void Encode(Stream& stream, unsigned code) {
    if (code >= 0xDC00 && code <= 0xDFFF) throw LoneSurrogate();
    UTF8::Encode(stream, code);
  }
};

}  // namespace profrun::sys
