#include "device/context.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace sim {
namespace {

std::atomic<bool> initialized = false;
bool forked = false;
std::array<std::atomic<bool>, max_devices> contexts;

/// As in CUDA, the list ends at its first entry that is not a device.
std::vector<int> read_visible_indices() {
  std::vector<int> indices;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) {
    for (int index = 0; index < installed_devices(); ++index) indices.push_back(index);
    return indices;
  }
  for (char* end = nullptr;; list = end + 1) {
    const long index = std::strtol(list, &end, 10);
    if (end == list || index < 0 || index >= installed_devices()) break;
    indices.push_back(static_cast<int>(index));
    if (*end != ',') break;
  }
  return indices;
}

const std::vector<int>& visible_indices() {
  static const auto* const indices = new std::vector(read_visible_indices());
  return *indices;
}

}  // namespace

int installed_devices() {
  static const long count = number_setting("SIM_GPUS", 2);
  if (count > max_devices) unmodelled("a machine with more than 8 GPUs");
  return static_cast<int>(count);
}

int visible_devices() { return static_cast<int>(visible_indices().size()); }

int installed_index(int device) { return visible_indices().at(device); }

std::array<unsigned char, 16> uuid_of(int index) {
  std::array<unsigned char, 16> uuid{};
  auto next = static_cast<unsigned char>(0xF0 - 0x10 * index);
  for (unsigned char& byte : uuid) byte = next++;
  return uuid;
}

void initialize() {
  if (initialized || initialized.exchange(true)) return;
  ::pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

bool is_initialized() { return initialized; }

bool is_forked() { return forked; }

cudaError_t admit(Function& function) {
  function.calls.fetch_add(1, std::memory_order_relaxed);
  if (!forked) return static_cast<cudaError_t>(function.injected_error);
  notice(function.name + " after fork");
  return cudaErrorInitializationError;
}

bool has_context(int device) { return contexts.at(device); }

bool has_any_context() {
  return std::find(contexts.begin(), contexts.end(), true) != contexts.end();
}

void create_context(int device, const std::string& creator) {
  initialize();
  if (contexts.at(device).exchange(true) || number_setting("SIM_CTX", 0) == 0) return;
  notice("context on device " + std::to_string(device) + " made by " + creator);
}

ThreadContext& thread_context() {
  thread_local ThreadContext context;
  return context;
}

void use_context(const std::string& user) {
  ThreadContext& context = thread_context();
  if (context.is_current) return;
  create_context(context.device, user);
  context.is_current = true;
}

}  // namespace sim
