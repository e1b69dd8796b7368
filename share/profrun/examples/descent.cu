// Gradient descent in plain CUDA. It marks its iterations with NVTX, and knows nothing of profrun.
//
//     nvcc -cudart shared descent.cu -o descent
//     profrun --step-range iteration --start 10 --end 20 -- ./descent

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>

#include <nvtx3/nvtx3.hpp>

constexpr int size = 1 << 22;
constexpr int threads = 256;

// Of half the squared distance from 1.
__global__ void gradient(const float* weights, float* gradients) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  gradients[i] = weights[i] - 1;
}

__global__ void update(float* weights, const float* gradients) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  weights[i] -= 0.1F * gradients[i];
}

void check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "descent: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

int main() {
  float* weights = nullptr;
  float* gradients = nullptr;
  check(cudaMalloc(&weights, size * sizeof(float)));
  check(cudaMalloc(&gradients, size * sizeof(float)));
  check(cudaMemset(weights, 0, size * sizeof(float)));

  float first = 0;
  for (int iteration = 0; iteration < 30; ++iteration) {
    const nvtx3::scoped_range step("iteration");
    {
      const nvtx3::scoped_range range("backward");
      gradient<<<size / threads, threads>>>(weights, gradients);
    }
    const nvtx3::scoped_range range("optimizer");
    update<<<size / threads, threads>>>(weights, gradients);
    check(cudaMemcpy(&first, weights, sizeof first, cudaMemcpyDeviceToHost));
  }
  std::printf("the weights have reached %.4f\n", first);
}
