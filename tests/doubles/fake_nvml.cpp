// libnvidia-ml.so.1. It knows only CUDA's device 1, and has it throttled by power and heat.

#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "fake_gpu.hpp"

extern "C" {

int nvmlInit_v2() { return fake::enter("nvmlInit_v2"); }

int nvmlDeviceGetHandleByUUID(const char* uuid, void**) {
  if (::syscall(SYS_gettid) == ::getpid()) fake::violation("NVML on the training thread");
  return std::strcmp(uuid, "GPU-e0e1e2e3-e4e5-e6e7-e8e9-eaebecedeeef") == 0 ? 0 : 6;
}

int nvmlDeviceGetMemoryInfo(void*, unsigned long long* total_free_used) {
  total_free_used[0] = 80ULL << 30U;
  total_free_used[2] = 20ULL << 30U;
  return 0;
}

int nvmlDeviceGetPowerUsage(void*, unsigned* milliwatts) {
  *milliwatts = 350'500;
  return fake::enter("nvmlDeviceGetPowerUsage");
}

int nvmlDeviceGetClockInfo(void*, int clock, unsigned* megahertz) {
  *megahertz = clock == 1 ? 1500 : 1;
  return 0;
}

int nvmlDeviceGetMaxClockInfo(void*, int clock, unsigned* megahertz) {
  *megahertz = clock == 1 ? 2000 : 1;
  return 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void*, unsigned long long* mask) {
  *mask = 0x1 | 0x4 | 0x40;
  return 0;
}
}
