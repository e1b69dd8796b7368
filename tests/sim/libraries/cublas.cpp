// libcublas and libcublasLt, which share this file. Every matrix product takes the same time, and
// computes nothing. Each function declares its arguments only as far as the last that it reads.

#include <cupti_runtime_cbid.h>

#include <cstring>

#include "device/stream.hpp"
#include "device/tracing.hpp"

namespace {

constexpr int success = 0;
constexpr int execution_failed = 13;

int multiply(cudaStream_t stream) {
  const sim::TracedCall call(CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
  const cudaError_t error = sim::launch_kernel(
      stream, {.kind = sim::Work::Kind::kernel, .name = "gemm", .duration = sim::Nanos(20'000)});
  return error == cudaSuccess ? success : execution_failed;
}

}  // namespace

extern "C" {
#ifdef SIM_CUBLAS_LT

using Ignored = const void*;

size_t cublasLtGetVersion() { return 130100; }

int cublasLtMatmulAlgoGetHeuristic(Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored,
                                   int, void* results, int* count) {
  constexpr size_t result_bytes = 96;
  std::memset(results, 0, result_bytes);
  *count = 1;
  return success;
}

int cublasLtMatmul(Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored,
                   Ignored, Ignored, Ignored, Ignored, Ignored, size_t, cudaStream_t stream) {
  return multiply(stream);
}

#else

struct Handle {
  cudaStream_t stream = nullptr;
  int math_mode = 0;
  int pointer_mode = 0;
};

int cublasCreate_v2(Handle** handle) {
  *handle = new Handle;
  return success;
}

int cublasDestroy_v2(Handle* handle) {
  delete handle;
  return success;
}

int cublasSetStream_v2(Handle* handle, cudaStream_t stream) {
  handle->stream = stream;
  return success;
}

int cublasSetMathMode(Handle* handle, int mode) {
  handle->math_mode = mode;
  return success;
}

int cublasGetMathMode(Handle* handle, int* mode) {
  *mode = handle->math_mode;
  return success;
}

int cublasSetPointerMode_v2(Handle* handle, int mode) {
  handle->pointer_mode = mode;
  return success;
}

int cublasGetPointerMode_v2(Handle* handle, int* mode) {
  *mode = handle->pointer_mode;
  return success;
}

int cublasSdot_v2(Handle* handle) { return multiply(handle->stream); }
int cublasSgemv_v2(Handle* handle) { return multiply(handle->stream); }
int cublasSgemm_v2(Handle* handle) { return multiply(handle->stream); }
int cublasDgemm_v2(Handle* handle) { return multiply(handle->stream); }
int cublasSgemmEx(Handle* handle) { return multiply(handle->stream); }
int cublasGemmEx(Handle* handle) { return multiply(handle->stream); }
int cublasSgemmStridedBatched(Handle* handle) { return multiply(handle->stream); }
int cublasDgemmStridedBatched(Handle* handle) { return multiply(handle->stream); }
int cublasGemmStridedBatchedEx(Handle* handle) { return multiply(handle->stream); }

#endif
}
