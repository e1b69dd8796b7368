#include "capture/cupti_search.hpp"

#include "sys/process.hpp"

namespace profrun::capture {

namespace fs = std::filesystem;

std::vector<fs::path> cupti_candidates(int major, const std::optional<fs::path>& cudart) {
  std::vector<fs::path> paths;
  // In NVIDIA's wheels, CUDA 13 has cudart and CUPTI in one folder, and CUDA 12 in two.
  if (cudart) paths = {cudart->parent_path(), cudart->parent_path() / "../../cuda_cupti/lib"};
  if (const auto prefix = sys::environment("CONDA_PREFIX"))
    paths.push_back(fs::path(*prefix) / "lib");
  const fs::path toolkit = sys::environment("CUDA_HOME").value_or("/usr/local/cuda");
  paths.insert(paths.end(), {toolkit / "lib64", toolkit / "extras/CUPTI/lib64", ""});
  for (fs::path& path : paths) path /= "libcupti.so." + std::to_string(major);
  return paths;
}

}  // namespace profrun::capture
