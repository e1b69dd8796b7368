#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

#include "device/context.hpp"

namespace sim {

/// What cudaGetLastError gives.
cudaError_t& last_error();

/// Whether a function creates the context of the thread's device, if that has none.
enum class Context { created, untouched };

/// Runs the body of a runtime function, which may return an error or nothing.
template <Context context = Context::created, typename Body>
cudaError_t runtime_call(const char* name, Body body) {
  // Each lambda has a type of its own, so each caller has a Function of its own.
  static Function& function = Function::named(name);
  initialize();
  cudaError_t error = admit(function);
  if (error == cudaSuccess && visible_devices() == 0) error = cudaErrorNoDevice;
  if (error == cudaSuccess) {
    if constexpr (context == Context::created) use_context(function.name);
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      error = body();
    }
  }
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error() = error;
  return error;
}

}  // namespace sim
