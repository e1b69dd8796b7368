// A native program that knows only NVTX, in all its spellings. It launches on the simulated GPU.

#include <thread>

#include <nvtx3/nvtx3.hpp>

#include "device/script.hpp"

struct Library {
  static constexpr const char* name = "NCCL";
};

struct Collective {
  static constexpr const char* message = "ncclAllReduce";
};

int main() {
  sim_create_context(0);
  nvtxRangePop();
  for (int step = 0; step < 6; ++step) {
    sim_launch("between", 0, 1000, 0);
    nvtxRangePushA(("iteration " + std::to_string(step)).c_str());
    {
      const nvtx3::scoped_range forward("forward");
      sim_launch("gemm", 0, 1000, 0);
    }
    nvtxRangePushW(L"größe 训");
    // Another domain's range outlives the one around it.
    const auto& name = nvtx3::registered_string_in<Library>::get<Collective>();
    const nvtx3::event_attributes attributes(name);
    nvtxDomainRangePushEx(nvtx3::domain::get<Library>(), attributes.get());
    nvtxRangePop();
    nvtxDomainRangePop(nvtx3::domain::get<Library>());
    std::thread(nvtxRangeEnd, nvtxRangeStartA("iterations")).join();
    nvtxRangePop();
  }
}
