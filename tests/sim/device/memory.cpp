#include "device/memory.hpp"

#include <sys/mman.h>

#include <cstdint>
#include <map>
#include <mutex>

#include "device/context.hpp"

namespace sim {
namespace {

struct Block {
  size_t bytes = 0;
  int device = pinned_host;
  bool is_ours = true;  ///< Otherwise the program only pinned it.
};

std::mutex mutex;
std::array<std::atomic<size_t>, max_devices> used;

std::map<uintptr_t, Block>& blocks() {
  static auto* const instance = new std::map<uintptr_t, Block>;
  return *instance;
}

uintptr_t key_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

std::optional<Block> take_block(const void* address, bool is_ours) {
  const std::lock_guard lock(mutex);
  const auto found = blocks().find(key_of(address));
  if (found == blocks().end() || found->second.is_ours != is_ours) return std::nullopt;
  return blocks().extract(found).mapped();
}

}  // namespace

size_t memory_capacity() {
  static const auto mebibytes = static_cast<size_t>(number_setting("SIM_MEMORY_MB", 81920));
  return mebibytes << 20U;
}

size_t memory_used(int device) { return used.at(device); }

void* allocate(size_t bytes, int device) {
  const std::lock_guard lock(mutex);
  if (device != pinned_host && bytes > memory_capacity() - memory_used(device)) return nullptr;
  void* address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) return nullptr;
  if (device != pinned_host) used.at(device) += bytes;
  blocks()[key_of(address)] = {bytes, device};
  return address;
}

bool release(void* address) {
  const auto block = take_block(address, true);
  if (!block) return false;
  if (block->device != pinned_host) used.at(block->device) -= block->bytes;
  ::munmap(address, block->bytes);
  return true;
}

void pin(void* address, size_t bytes) {
  const std::lock_guard lock(mutex);
  blocks().try_emplace(key_of(address), Block{.bytes = bytes, .is_ours = false});
}

bool unpin(void* address) { return take_block(address, false).has_value(); }

std::optional<int> location_of(const void* address) {
  const std::lock_guard lock(mutex);
  const auto next = blocks().upper_bound(key_of(address));
  if (next == blocks().begin()) return std::nullopt;
  const auto& [start, block] = *std::prev(next);
  return key_of(address) - start < block.bytes ? std::optional(block.device) : std::nullopt;
}

}  // namespace sim
