#include "sys/library.hpp"

#include <dlfcn.h>
#include <link.h>

namespace profrun::sys {

std::optional<Library> Library::mapped(std::string_view prefix) {
  struct Search {
    std::string_view prefix;
    std::string path;
  } search{prefix, {}};
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* data) {
        auto& wanted = *static_cast<Search*>(data);
        const std::string_view path = object->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(wanted.prefix)) return 0;
        wanted.path = path;
        return 1;
      },
      &search);
  if (search.path.empty()) return std::nullopt;
  void* handle = ::dlopen(search.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  return Library(handle, search.path);
}

std::optional<Library> Library::load(const std::string& path) {
  void* handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) return std::nullopt;
  return Library(handle, path);
}

void* Library::symbol(const char* name) const { return ::dlsym(handle_, name); }

}  // namespace profrun::sys
