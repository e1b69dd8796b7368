#include "sampler/elf_symbols.hpp"

#include <elf.h>

#include <algorithm>

#include "sampler/remote_memory.hpp"
#include "sys/fd.hpp"

namespace profrun::sampler {
namespace {

constexpr size_t largest_table = size_t{16} << 20U;

template <typename Entry>
std::vector<Entry> read_table(int fd, uint64_t offset, size_t count) {
  if (count > largest_table / sizeof(Entry)) return {};
  const std::string bytes = sys::read_at(fd, static_cast<off_t>(offset), count * sizeof(Entry));
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  if (!entries.empty()) std::memcpy(entries.data(), bytes.data(), entries.size() * sizeof(Entry));
  return entries;
}

}  // namespace

Symbols exported_symbols(int fd, std::span<const std::string_view> names) {
  const std::string start = sys::read_at(fd, 0, sizeof(Elf64_Ehdr));
  const auto header = field<Elf64_Ehdr>(start, 0);
  if (!start.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return {};
  const auto segments = read_table<Elf64_Phdr>(fd, header.e_phoff, header.e_phnum);
  const auto sections = read_table<Elf64_Shdr>(fd, header.e_shoff, header.e_shnum);
  const auto first = std::ranges::find(segments, Elf64_Word{PT_LOAD}, &Elf64_Phdr::p_type);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (first == segments.end() || table == sections.end()) return {};
  if (table->sh_link >= sections.size()) return {};
  const Elf64_Shdr& strings = sections[table->sh_link];
  std::vector<char> text = read_table<char>(fd, strings.sh_offset, strings.sh_size);
  text.push_back('\0');

  Symbols found;
  for (const Elf64_Sym& symbol :
       read_table<Elf64_Sym>(fd, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_name >= text.size()) continue;
    const auto name = std::ranges::find(names, std::string_view(&text[symbol.st_name]));
    if (name != names.end()) found[*name] = symbol.st_value - (first->p_vaddr - first->p_offset);
  }
  return found;
}

}  // namespace profrun::sampler
