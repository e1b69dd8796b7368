#include "installation.hpp"

#include <stdexcept>

namespace profrun::app {
namespace {

std::filesystem::path prefix() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
}

}  // namespace

std::filesystem::path agent_library() { return prefix() / "lib/libprofrun.so.1"; }

std::filesystem::path python_path() {
  std::filesystem::path path = prefix() / PROFRUN_PYTHON_DIR;
  if (!std::filesystem::exists(path / "sitecustomize.py")) {
    throw std::runtime_error("this installation lacks " + path.string() +
                             "; move or link the whole of it, not the binary alone");
  }
  if (path.string().find(':') != std::string::npos) {
    throw std::runtime_error(path.string() +
                             " has a colon, which PYTHONPATH cannot hold; move profrun");
  }
  return path;
}

}  // namespace profrun::app
