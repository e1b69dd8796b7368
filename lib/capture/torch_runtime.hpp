#pragma once

#include <chrono>
#include <cstddef>

namespace profrun::capture {

/// The CUDA runtime that PyTorch itself calls, or HIP's in a build for ROCm. Calling it directly
/// spares the many calls that torch's wrappers add. It needs no header of the Toolkit.
///
/// All but current_device() may create a context on the thread's device. A failure is thrown as
/// std::runtime_error, and is never left for the program's next error check to find.
class TorchRuntime {
 public:
  using Stream = void*;
  using Event = void*;

  /// Throws if torch has not loaded its runtime as a shared library.
  TorchRuntime();

  [[nodiscard]] int current_device() const;
  /// Makes that device the thread's, and waits for all of its work.
  void synchronize(int device) const;
  /// Also true if CUDA will not say, as when another stream's capture involves this one.
  [[nodiscard]] bool is_capturing(Stream stream) const;

  [[nodiscard]] Event create_event() const;
  void record(Event event, Stream stream) const;
  [[nodiscard]] bool is_done(Event event) const;
  [[nodiscard]] std::chrono::nanoseconds between(Event first, Event second) const;

  /// It does not take turns with the legacy stream.
  [[nodiscard]] Stream create_stream() const;
  [[nodiscard]] bool is_idle(Stream stream) const;

  [[nodiscard]] void* allocate(size_t bytes) const;
  void copy_on_device(void* target, const void* source, size_t bytes, Stream stream) const;
  [[nodiscard]] void* allocate_pinned(size_t bytes) const;
  void copy_to_pinned(void* target, const void* source, size_t bytes, Stream stream) const;

 private:
  void check(int error, const char* function) const;
  [[nodiscard]] bool is_ready(int error, const char* function) const;

  int (*get_device_)(int*) = nullptr;
  int (*set_device_)(int) = nullptr;
  int (*device_synchronize_)() = nullptr;
  int (*get_last_error_)() = nullptr;
  int (*stream_is_capturing_)(Stream, int*) = nullptr;
  int (*event_create_)(Event*, unsigned) = nullptr;
  int (*event_record_)(Event, Stream) = nullptr;
  int (*event_query_)(Event) = nullptr;
  int (*event_elapsed_time_)(float*, Event, Event) = nullptr;
  int (*stream_create_)(Stream*, unsigned) = nullptr;
  int (*stream_query_)(Stream) = nullptr;
  int (*malloc_)(void**, size_t) = nullptr;
  int (*host_alloc_)(void**, size_t, unsigned) = nullptr;
  int (*memcpy_async_)(void*, const void*, size_t, int, Stream) = nullptr;
};

}  // namespace profrun::capture
