// libcupti. With FAKE_CUPTI_12 it is as in CUDA 12.4: shorter kernel records, no muting, and a
// crash when it is refused a buffer.
//
// $FAKE_CUPTI_QUIRKS lists more to do, of: drops, cut, unknown, zero, overhead, no-kernels.
// $FAKE_CUPTI_WALKER names a real libcupti, whose cuptiActivityGetNextRecord then walks the
// buffers.

#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "fake_gpu.hpp"

namespace {

#if defined(FAKE_CUPTI_12) || CUDA_VERSION < 13000
using Kernel = CUpti_ActivityKernel9;
#else
using Kernel = CUpti_ActivityKernel10;
#endif
#ifdef FAKE_CUPTI_12
constexpr uint32_t version = 22;
#else
constexpr uint32_t version = 130001;
#endif
constexpr uint64_t foreign_clock_lag = 1'000'000'000'000'000;

struct Buffer {
  uint8_t* memory = nullptr;
  size_t size = 0;
  size_t used = 0;
  std::map<std::string, std::string> names;
};

struct State {
  std::recursive_mutex mutex;  ///< Held while the client's callbacks run.
  bool subscribed = false;
  std::atomic<bool> recording = false;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
  CUpti_TimestampCallbackFunc clock = nullptr;
  CUpti_ActivityThreadIdType thread_ids = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  std::set<CUpti_ActivityKind> enabled;
  std::set<std::pair<bool, uint32_t>> muted;
  Buffer buffer;
  std::vector<Buffer> full;
  size_t dropped = 0;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

bool has_quirk(const char* name) {
  const char* quirks = std::getenv("FAKE_CUPTI_QUIRKS");
  return quirks != nullptr && std::strstr(quirks, name) != nullptr;
}

CUptiResult enter(const char* function) {
  if (!fake::has_context()) fake::violation(std::string(function) + " without a context");
  return static_cast<CUptiResult>(fake::enter(function));
}

uint64_t stamp(uint64_t wall) { return state().clock != nullptr ? wall : wall - foreign_clock_lag; }

/// Newest first, and the names do not outlive the call.
void deliver_full() {
  for (; !state().full.empty(); state().full.pop_back()) {
    Buffer& buffer = state().full.back();
    state().complete(nullptr, 0, buffer.memory, buffer.size, buffer.used);
    for (auto& [key, name] : buffer.names) std::ranges::fill(name, '!');
  }
}

void retire_buffer() {
  if (state().buffer.memory != nullptr) state().full.push_back(std::exchange(state().buffer, {}));
}

template <typename Record>
Record* append(CUpti_ActivityKind kind, uint64_t start, uint64_t end) {
  State& s = state();
  if (s.buffer.used + sizeof(Record) > s.buffer.size) {
    retire_buffer();
    if (s.full.size() >= 2) std::thread(deliver_full).join();
    size_t max_records = 1;
    s.request(&s.buffer.memory, &s.buffer.size, &max_records);
    if (reinterpret_cast<uintptr_t>(s.buffer.memory) % 8 != 0)
      fake::violation("a misaligned buffer");
    if (max_records != 0) fake::violation("a limit on records");
    if (s.buffer.memory == nullptr) {
      if (version < 27) fake::violation("a buffer was refused");
      ++s.dropped;
      return nullptr;
    }
  }
  auto* record = new (s.buffer.memory + s.buffer.used) Record{};
  s.buffer.used += sizeof(Record);
  record->kind = kind;
  record->start = start != 0 ? stamp(start) : 0;
  record->end = end != 0 ? stamp(end) : 0;
  return record;
}

template <typename Record>
Record* append_work(CUpti_ActivityKind kind, const fake::Work& work) {
  Record* record = append<Record>(kind, work.start, work.end);
  if (record == nullptr) return nullptr;
  record->deviceId = work.device;
  record->streamId = work.stream;
  record->correlationId = work.correlation;
  if constexpr (!std::is_same_v<Record, Kernel>) record->bytes = work.bytes;
  return record;
}

void write_work(const fake::Work& work) {
  using Kind = fake::Work::Kind;
  if (work.kind == Kind::kernel && !has_quirk("no-kernels")) {
    auto* kernel = append_work<Kernel>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, work);
    if (kernel == nullptr || work.name.empty()) return;
    kernel->name = state().buffer.names.try_emplace(work.name, work.name).first->second.c_str();
  } else if (work.kind == Kind::copy) {
    auto* copy = append_work<CUpti_ActivityMemcpy6>(CUPTI_ACTIVITY_KIND_MEMCPY, work);
    if (copy != nullptr) copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD;
  } else if (work.kind == Kind::peer_copy) {
    auto* copy = append_work<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2, work);
    if (copy != nullptr) copy->copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
  } else if (work.kind == Kind::fill) {
    append_work<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, work);
  }
}

void on_finished(const fake::Work& work) {
  constexpr std::array kinds = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
  const std::lock_guard lock(state().mutex);
  if (work.traced && state().enabled.contains(kinds[static_cast<size_t>(work.kind)]))
    write_work(work);
}

bool is_recording() { return state().recording; }

void on_call(const fake::Call& call) {
  if (!is_recording()) return;
  const std::lock_guard lock(state().mutex);
  const auto kind = call.is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  if (!state().enabled.contains(kind) || state().muted.contains({call.is_driver, call.id})) return;
  auto* record = append<CUpti_ActivityAPI>(kind, call.time, call.time + 20);
  if (record == nullptr) return;
  record->cbid = call.id;
  record->correlationId = call.correlation;
  record->threadId = static_cast<uint32_t>(
      state().thread_ids == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM ? ::syscall(SYS_gettid)
                                                                 : pthread_self());
}

void add_quirks() {
  const uint64_t now = fake::now();
  if (has_quirk("drops")) state().dropped += 5;
  if (has_quirk("unknown"))
    append<CUpti_ActivitySynchronization2>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, now, now);
  if (has_quirk("zero")) {
    write_work({.name = "untimed"});
    write_work({.name = "reversed", .start = now, .end = now - 5});
  }
  if (has_quirk("overhead")) {
    append<CUpti_ActivityOverhead3>(CUPTI_ACTIVITY_KIND_OVERHEAD, now, now + 7000)->overheadKind =
        CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING;
  }
  if (has_quirk("cut")) append<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_INVALID, now, now);
}

size_t size_of(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(Kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CUpti_ActivityMemcpy6);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(CUpti_ActivityMemcpyPtoP4);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(CUpti_ActivityMemset4);
    case CUPTI_ACTIVITY_KIND_OVERHEAD: return sizeof(CUpti_ActivityOverhead3);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: return sizeof(CUpti_ActivitySynchronization2);
    default: return sizeof(CUpti_ActivityAPI);
  }
}

[[maybe_unused]] CUptiResult mute(bool is_driver, CUpti_CallbackId id, uint8_t enable) {
  if (enable == 0) state().muted.emplace(is_driver, id);
  return CUPTI_SUCCESS;
}

}  // namespace

CUptiResult cuptiGetVersion(uint32_t* result) {
  *result = version;
  return enter("cuptiGetVersion");
}

CUptiResult cuptiGetResultString(CUptiResult, const char** text) {
  *text = "an injected error";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  *name = domain == CUPTI_CB_DOMAIN_DRIVER_API                    ? "cuLaunchKernel"
          : id == CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020    ? "cudaGetDevice_v3020"
          : id == CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000 ? "cudaGraphLaunch_v10000"
                                                                  : "cudaLaunchKernel_v7000";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* time) {
  *time = stamp(fake::now());
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc, void*) {
  if (const CUptiResult failure = enter("cuptiSubscribe")) return failure;
  if (std::exchange(state().subscribed, true))
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(&state());
  if (!fake::listener().on_call) fake::listener() = {on_call, on_finished, is_recording};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  if (handle == nullptr || !state().subscribed) fake::violation("unsubscribing someone else");
  if (!state().enabled.empty()) fake::violation("unsubscribing with kinds still enabled");
  if (state().thread_ids != CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT)
    fake::violation("thread ids not restored");
  state().subscribed = false;
  return enter("cuptiUnsubscribe");
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = state().thread_ids;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  if (!state().subscribed) fake::violation("changing another client's settings");
  state().thread_ids = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  if (const CUptiResult failure = enter("cuptiActivityRegisterTimestampCallback")) return failure;
  const uint64_t before = fake::now();
  if (const uint64_t time = clock(); time < before || time > fake::now())
    fake::violation("a wrong clock");
  state().clock = clock;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (!state().subscribed) fake::violation("taking another client's buffers");
  state().request = request;
  state().complete = complete;
  return enter("cuptiActivityRegisterCallbacks");
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (!state().subscribed || state().request == nullptr) fake::violation("enabling too early");
  if (kind == CUPTI_ACTIVITY_KIND_KERNEL) fake::violation("KERNEL serializes the device");
  if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE) fake::violation("GRAPH_TRACE hides kernels");
  // Fails half-way, so that there is something to undo.
  if (const CUptiResult failure = enter("cuptiActivityEnable");
      failure != 0 && state().enabled.size() > 1) {
    return failure;
  }
  const std::lock_guard lock(state().mutex);
  state().enabled.insert(kind);
  state().recording = true;
  state().muted.clear();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::lock_guard lock(state().mutex);
  state().enabled.erase(kind);
  state().recording = !state().enabled.empty();
  return CUPTI_SUCCESS;
}

#ifndef FAKE_CUPTI_12
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t enable) {
  return mute(false, id, enable);
}
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t enable) {
  return mute(true, id, enable);
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
  const std::lock_guard lock(state().mutex);
  const CUptiResult result = enter("cuptiActivityFlushAll");
  if (::syscall(SYS_gettid) == ::getpid()) fake::log("flushed on the training thread");
  // Flushing never synchronizes, and only a forced one gives up a buffer that is not full.
  if (flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) {
    for (fake::Work work : fake::take_unfinished()) {
      work.start = work.end = 0;
      write_work(work);
    }
    add_quirks();
    retire_buffer();
  }
  deliver_full();
  return result;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  *dropped = std::exchange(state().dropped, 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  static const auto real = [] {
    const char* path = std::getenv("FAKE_CUPTI_WALKER");
    void* library = path != nullptr ? ::dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (path != nullptr && library == nullptr) fake::violation("the real libcupti does not load");
    return reinterpret_cast<decltype(&cuptiActivityGetNextRecord)>(
        library != nullptr ? ::dlsym(library, "cuptiActivityGetNextRecord") : nullptr);
  }();
  if (real != nullptr) return real(buffer, size, record);
  uint8_t* next =
      *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + size_of((*record)->kind);
  if (next >= buffer + size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return (*record)->kind == CUPTI_ACTIVITY_KIND_INVALID ? CUPTI_ERROR_INVALID_KIND : CUPTI_SUCCESS;
}
