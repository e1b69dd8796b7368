#pragma once

#include <cstdint>

#include "sampler/frames.hpp"

/// What a frame's file and function say about the work that it does.
namespace profrun::analysis {

enum class Origin : uint8_t {
  user,
  package,
  python,  ///< The standard library, and code that was generated.
  profrun,
};

/// Flags. StackTraits says how they pass from a frame to the stacks that hold it.
enum Trait : uint32_t {
  importing = 1U << 0U,
  compiling = 1U << 1U,
  rendezvous = 1U << 2U,
  restoring = 1U << 3U,
  detecting_anomalies = 1U << 4U,
  point_to_point = 1U << 5U,
  loader_worker = 1U << 6U,
  module_call = 1U << 7U,    ///< nn.Module's __call__.
  framework = 1U << 8U,      ///< A library that runs the model, such as torch or Lightning.
  other_library = 1U << 9U,  ///< One that does not, such as NumPy or the standard library.
  logging = 1U << 10U,
  reading_files = 1U << 11U,
  making_batches = 1U << 12U,  ///< A function of the user's with a name such as get_batch.
  awaiting_messages = 1U << 13U,
  process_start = 1U << 14U,  ///< The frames above it are those of the process that forked.
  sharding = 1U << 15U,       ///< The bookkeeping of DDP, FSDP and DTensor.
  eager_jax = 1U << 16U,  ///< One operation of JAX's. Under jit, these run only while it compiles.
  fetching = 1U << 17U,
  awaiting_device = 1U << 18U,   ///< It reads a result, and on a GPU waits for all work before it.
  awaiting_room = 1U << 19U,     ///< It puts something into a queue, which may be full.
  serializing = 1U << 20U,       ///< It writes data out, or pickles it for other ranks.
  starting_workers = 1U << 21U,  ///< It starts or ends a loader's workers.
  forwarding = 1U << 22U,        ///< It only passes a call on, and so is no place.
  checkpointing = 1U << 23U,     ///< A function of the user's with a name such as save_checkpoint.
};

struct FrameTraits {
  Origin origin = Origin::python;
  unsigned traits = 0;
};

FrameTraits traits_of(const sampler::Frame& frame);
inline bool is_users(const sampler::Frame& frame) {
  return traits_of(frame).origin == Origin::user;
}
inline bool is_profruns(const sampler::Frame& frame) {
  return traits_of(frame).origin == Origin::profrun;
}
/// The traits of a frame that is known to be the user's. `text` is its source, or empty.
unsigned traits_of_own(const sampler::Frame& frame, std::string_view text);

/// The installed package that the frame is in; empty if it is in none.
std::string_view package_of(const sampler::Frame& frame);
/// Whether `frame` is the entry point of the job's own package, given its caller. The packages that
/// run other code, such as torchrun's or a notebook's kernel, are not the job's own.
bool starts_own_package(const sampler::Frame& caller, const sampler::Frame& frame);

/// torch.profiler cuts the folders of sys.path off a frame's file. This puts one back in front of a
/// library that it knows by its name, so that traits_of() can tell it from the user's code.
sampler::Frame with_library_folder(sampler::Frame frame);

}  // namespace profrun::analysis
