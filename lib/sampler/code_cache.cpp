#include "sampler/code_cache.hpp"

#include <algorithm>
#include <utility>

#include "sampler/line_table.hpp"

namespace profrun::sampler {
namespace {

constexpr size_t capacity_bytes = size_t{4} << 20U;
/// Instructions beyond this much of a table have no line.
constexpr size_t longest_line_table = size_t{512} << 10U;
constexpr size_t longest_witness = 256;
constexpr uint64_t confirmations_for_trust = 8, rounds_of_trust = 32;

/// Such as "<string>" or torch.fx's "<eval_with_key>.3".
bool is_generated(std::string_view file) {
  return file.starts_with('<') && !file.starts_with("<frozen ");
}

}  // namespace

void CodeCache::begin_round() {
  ++round_;
  expected_.clear();
  if (bytes_ < capacity_bytes) return;
  codes_.clear();
  bytes_ = 0;
}

void CodeCache::expect(uintptr_t address, uintptr_t instruction) {
  const auto [entry, is_new] = codes_.try_emplace(address);
  Code& code = entry->second;
  if (is_new) bytes_ += sizeof code + runtime_.layout.code.size;
  const bool is_trusted = code.confirmations >= confirmations_for_trust &&
                          round_ - code.checked_round < rounds_of_trust;
  if (is_trusted && code.sites.contains(instruction)) return;
  if (std::exchange(code.checked_round, round_) == round_) return;
  expected_.emplace_back(address, &code);
  memory_.queue({address, runtime_.layout.code.size}, code.header);
  for (auto& [expected, found] : code.witnesses) {
    memory_.queue({expected.address, expected.bytes.size()}, found);
  }
}

void CodeCache::check() {
  memory_.flush();
  const auto holds = [](const Witness& each) { return each.found == each.expected.bytes; };
  for (const auto& [address, code] : expected_) {
    const std::optional<Identity> identity = identity_of(code->header);
    if (code->is_valid && identity == code->identity &&
        std::ranges::all_of(code->witnesses, holds)) {
      if (!code->is_short_lived) ++code->confirmations;
      continue;
    }
    code->confirmations = 0;
    code->sites.clear();
    code->witnesses.clear();
    code->identity = identity.value_or(Identity{});
    // The cache is emptied only between rounds, so a round needs a bound of its own.
    code->is_valid = identity && bytes_ < 4 * capacity_bytes && load(address, *code);
  }
}

std::optional<CodeCache::Identity> CodeCache::identity_of(std::string_view header) const {
  const Layout& layout = runtime_.layout;
  if (field(header, Layout::object_type) != runtime_.code_type) return std::nullopt;
  Identity identity{.file = field(header, layout.code.file),
                    .name = field(header, layout.code.name),
                    .line_table = field(header, layout.code.line_table),
                    .length = field<int64_t>(header, Layout::object_size),
                    .first_line = field<int>(header, layout.code.first_line)};
  if (layout.minor >= 11)
    identity.first_traceable = field<int>(header, layout.code.first_traceable);
  if (layout.minor >= 12) identity.version = field<uint32_t>(header, layout.code.version);
  return identity;
}

bool CodeCache::load(uintptr_t address, Code& code) {
  const Identity& identity = code.identity;
  const auto file = read_str(memory_, runtime_, identity.file, Frames::longest_file + 1);
  const auto name = read_str(memory_, runtime_, identity.name, Frames::longest_function + 1);
  const auto table = read_bytes(memory_, runtime_, identity.line_table, longest_line_table);
  if (!file || !name || !table) return false;
  // The object may have been freed meanwhile, and its texts with it.
  if (identity_of(memory_.read({address, runtime_.layout.code.size})) != identity) return false;
  code.file = to_utf8(*file);
  code.function = to_utf8(*name);
  code.line_table = table->bytes;
  bytes_ += code.file.size() + code.function.size() + code.line_table.size();
  code.is_short_lived = is_generated(code.file) || code.function == "<module>";
  // Code that is generated in a loop can get all of its predecessor's addresses.
  if (runtime_.layout.minor < 12 && is_generated(code.file)) {
    for (const Contents* each : {&*file, &*name, &*table}) {
      code.witnesses.push_back({{each->address, each->bytes.substr(0, longest_witness)}});
    }
  }
  return true;
}

std::optional<Site> CodeCache::site(uintptr_t address, uintptr_t instruction) {
  Code& code = codes_.at(address);
  if (!code.is_valid) return std::nullopt;
  if (const auto known = code.sites.find(instruction); known != code.sites.end()) {
    return known->second;
  }
  const Layout& layout = runtime_.layout;
  Site site;
  int64_t index = static_cast<int32_t>(instruction);
  if (layout.minor >= 11) {
    index = static_cast<int64_t>(instruction - address - layout.code.size) / 2;
    if (instruction % 2 != 0 || index < -1 || index >= code.identity.length) return std::nullopt;
    const auto opcode = field<uint8_t>(memory_.read({instruction, 1}), 0);
    site.is_return = std::ranges::count(layout.return_opcodes, opcode) > 0;
  }
  site.is_prologue = index < code.identity.first_traceable;
  const int line = line_of(layout.minor, code.line_table, code.identity.first_line, index);
  site.frame = frames_.intern({code.file, code.function, line});
  bytes_ += 48;
  return code.sites[instruction] = site;
}

}  // namespace profrun::sampler
