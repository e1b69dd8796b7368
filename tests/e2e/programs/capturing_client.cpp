// A native program that records a CUDA graph on the simulated GPU, across some of its 10 steps.
// Usage: capturing_client api|nvtx blocking|non-blocking CAPTURE_MODE FIRST_STEP LAST_STEP
// It fails if the capture was spoiled. Otherwise it ends once the file "done" exists.

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <profrun.h>

#include <chrono>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "device/script.hpp"

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 5) return 2;
  const bool uses_nvtx = words[0] == "nvtx";
  sim_create_context(0);
  for (int step = 0; step < 10; ++step) {
    if (uses_nvtx) nvtxRangePushA("iteration");
    if (step == std::stoi(words[4]) && sim_end_capture() != 0) return 1;
    sim_launch(("kernel " + std::to_string(step)).c_str(), 0, 1000, 0);
    if (step == std::stoi(words[3])) {
      sim_begin_capture(words[1] == "blocking" ? 1 : 0, std::stoi(words[2]));
    }
    if (uses_nvtx) {
      nvtxRangePop();
    } else {
      profrun_step();
    }
  }
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  while (!std::filesystem::exists("done")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}
