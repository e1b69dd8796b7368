#include "stats/snapshot/snapshot.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <zlib.h>

#include <cstring>
#include <utility>

#include "stats/snapshot/codec.hpp"
#include "sys/files.hpp"

// The file has a line with the version, and then two sections: the head, and the statistics.
namespace profrun::stats {
namespace {

struct SectionPrefix {
  uint64_t size = 0;
  uint64_t checksum = 0;
};

const std::string& first_line() {
  static const std::string line = fmt::format("profrun snapshot {}\n", PROFRUN_SNAPSHOT_VERSION);
  return line;
}

uint32_t checksum_of(std::string_view bytes, uint32_t so_far = 0) {
  return static_cast<uint32_t>(
      crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.begin()), bytes.size()));
}

std::string section_of(const std::string& bytes) {
  const SectionPrefix prefix{bytes.size(), checksum_of(bytes)};
  return std::string(reinterpret_cast<const char*>(&prefix), sizeof prefix) + bytes;
}

/// Removes it from the front of `bytes`.
std::optional<SectionPrefix> take_prefix(std::string_view& bytes) {
  SectionPrefix prefix;
  if (bytes.size() < sizeof prefix) return std::nullopt;
  std::memcpy(&prefix, bytes.begin(), sizeof prefix);
  bytes.remove_prefix(sizeof prefix);
  return prefix;
}

template <typename Part>
std::optional<Part> decode_section(std::string_view bytes, int index) {
  if (!bytes.starts_with(first_line())) return std::nullopt;
  bytes.remove_prefix(first_line().size());
  std::string_view section;
  for (int each = 0; each <= index; ++each) {
    const std::optional<SectionPrefix> prefix = take_prefix(bytes);
    if (!prefix || prefix->size > bytes.size()) return std::nullopt;
    section = bytes.substr(0, prefix->size);
    if (checksum_of(section) != prefix->checksum) return std::nullopt;
    bytes.remove_prefix(section.size());
  }
  try {
    return codec::from_bytes<Part>(section);
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Fingerprint Fingerprint::of(const std::filesystem::path& journal) {
  const sys::Fd file = sys::open_fd(journal, O_RDONLY);
  Fingerprint result;
  for (std::string block;
       !(block = sys::read_at(file.get(), static_cast<off_t>(result.size), 65536)).empty();) {
    result = {result.size + block.size(), checksum_of(block, result.checksum)};
  }
  return result;
}

int64_t job_size_in(const Run& run) {
  return std::max(run.world_size, run.header.launchers * std::ssize(run.ranks));
}

std::string encode(const LauncherRun& launcher, const Fingerprint& journal) {
  const SnapshotHead head{journal, launcher.ends.ranks, launcher.run.disturbances};
  return first_line() + section_of(codec::to_bytes(head)) + section_of(codec::to_bytes(launcher));
}

std::optional<SnapshotHead> read_head(const std::filesystem::path& snapshot) {
  const sys::Fd file = sys::try_open_fd(snapshot, O_RDONLY | O_NONBLOCK);
  const std::string front =
      sys::read_at(file.get(), static_cast<off_t>(first_line().size()), sizeof(SectionPrefix));
  std::string_view unread = front;
  const std::optional<SectionPrefix> prefix = take_prefix(unread);
  if (!prefix || std::cmp_greater(prefix->size, sys::size_of(file.get()))) return std::nullopt;
  return decode_head(
      sys::read_at(file.get(), 0, first_line().size() + front.size() + prefix->size));
}

std::optional<SnapshotHead> decode_head(std::string_view bytes) {
  return decode_section<SnapshotHead>(bytes, 0);
}

std::optional<LauncherRun> decode(std::string_view bytes) {
  return decode_section<LauncherRun>(bytes, 1);
}

bool save(const std::filesystem::path& snapshot, std::string_view bytes) try {
  if (std::filesystem::is_symlink(snapshot.parent_path())) return false;
  sys::replace_file(snapshot, bytes);
  return true;
} catch (const std::system_error&) {
  return false;
}

}  // namespace profrun::stats
