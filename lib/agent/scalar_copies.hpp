#pragma once

#include <algorithm>
#include <vector>

#include "agent/private.hpp"
#include "capture/torch_runtime.hpp"

namespace profrun::agent {

/// Brings scalars to the host without a download on the training stream. A GPU may have one engine
/// for all downloads, and training would then wait behind offloaded activations or a checkpoint.
/// So each scalar is copied within the device. Once that is seen to be done, it is downloaded on a
/// stream of our own, which thus never waits for another. Copies are numbered from 0.
class ScalarCopies {
 public:
  using Runtime = capture::TorchRuntime;

  /// Copies the scalar as it is at this point of the stream, and gives the copy's number.
  int64_t add(const Runtime& runtime, const void* scalar, ScalarType type, Runtime::Stream stream);
  /// The training stream has made the first `count` copies.
  void set_copied(int64_t count) { copied_ = std::max(copied_, count); }
  /// Notes a download that has ended, and starts the next if it may.
  void download(const Runtime& runtime, bool may_start);
  /// None of the copies so far will be read.
  void drop() { first_valid_ = copied_ = requested_ = downloaded_ = added_; }
  /// The next copy is on another device. Nothing of CUDA's is freed.
  void change_device() { on_device_ = nullptr; }

  [[nodiscard]] int64_t added() const { return added_; }
  [[nodiscard]] int64_t copied() const { return copied_; }
  [[nodiscard]] bool has_arrived(int64_t copy) const { return copy < downloaded_; }
  /// A copy is lost once the ring has come round to its place.
  [[nodiscard]] bool is_lost(int64_t copy) const {
    return copy < std::max(added_ - ring_size, first_valid_);
  }
  [[nodiscard]] double value_of(int64_t copy) const;

 private:
  /// CUDA lets a host queue about a thousand launches, each of which may be a whole step.
  static constexpr int64_t ring_size = 16'384;

  uint64_t* on_device_ = nullptr;
  uint64_t* on_host_ = nullptr;
  std::vector<ScalarType> types_;
  Runtime::Stream own_stream_ = nullptr;

  // Counts of copies, in falling order.
  int64_t added_ = 0;
  int64_t copied_ = 0;
  int64_t requested_ = 0;
  int64_t downloaded_ = 0;
  int64_t first_valid_ = 0;
};

}  // namespace profrun::agent
