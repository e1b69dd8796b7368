#include "sampler/objects.hpp"

#include <algorithm>

namespace profrun::sampler {
namespace {

/// Most objects are short enough to come whole with their header.
std::string read_start(const RemoteMemory& memory, uintptr_t object, size_t header_size) {
  constexpr size_t smallest_page = 4096;
  const size_t rest_of_page = smallest_page - object % smallest_page;
  return memory.read({object, std::max(header_size, std::min<size_t>(rest_of_page, 512))});
}

std::optional<Contents> read_contents(const RemoteMemory& memory, uintptr_t object,
                                      const std::string& start, Range data, size_t character_size) {
  std::string bytes = Range{object, start.size()}.contains(data)
                          ? start.substr(data.address - object, data.size)
                          : memory.read(data);
  if (bytes.size() != data.size) return std::nullopt;
  return Contents{data.address, std::move(bytes), character_size};
}

}  // namespace

std::optional<Contents> read_str(const RemoteMemory& memory, const Runtime& runtime,
                                 uintptr_t object, size_t limit) {
  constexpr unsigned compact = 0x20, ascii = 0x40;
  const auto& sizes = runtime.layout.text;
  const std::string start = read_start(memory, object, sizes.ascii_header);
  const auto state = field<unsigned>(start, Layout::text_state);
  const size_t character_size = state >> 2U & 7U;
  if (character_size != 1 && character_size != 2 && character_size != 4) return std::nullopt;
  uintptr_t data = object + ((state & ascii) != 0 ? sizes.ascii_header : sizes.wide_header);
  if ((state & compact) == 0) {
    // An instance of a subclass keeps its characters elsewhere.
    constexpr uintptr_t type_flags = 168, derives_from_str = 1U << 28U;
    const uintptr_t type = field(start, Layout::object_type);
    if ((memory.pointer_at(type + type_flags) & derives_from_str) == 0) return std::nullopt;
    data = memory.pointer_at(object + sizes.wide_header);
  } else if (field(start, Layout::object_type) != runtime.str_type) {
    return std::nullopt;
  }
  const size_t length = std::min(field(start, Layout::object_size), limit);
  return read_contents(memory, object, start, {data, length * character_size}, character_size);
}

std::optional<Contents> read_bytes(const RemoteMemory& memory, const Runtime& runtime,
                                   uintptr_t object, size_t limit) {
  const std::string start = read_start(memory, object, Layout::bytes_data);
  if (field(start, Layout::object_type) != runtime.bytes_type) return std::nullopt;
  const size_t size = std::min(field(start, Layout::object_size), limit);
  return read_contents(memory, object, start, {object + Layout::bytes_data, size}, 1);
}

std::string to_utf8(const Contents& text) {
  constexpr std::array<uint32_t, 4> lead_bits = {0, 0xC0, 0xE0, 0xF0};
  std::string result;
  for (size_t at = 0; at < text.bytes.size(); at += text.character_size) {
    uint32_t code = 0;
    std::memcpy(&code, &text.bytes[at], text.character_size);
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = 0xFFFD;
    unsigned trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    result += static_cast<char>(lead_bits[trailing] | code >> 6 * trailing);
    while (trailing-- > 0) result += static_cast<char>(0x80U | (code >> 6 * trailing & 63U));
  }
  return result;
}

}  // namespace profrun::sampler
