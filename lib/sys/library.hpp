#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace profrun::sys {

/// A shared library. It is never unloaded: vendor libraries keep threads and callbacks.
class Library {
 public:
  /// The library whose file name starts with `prefix`, if this process has mapped one. Unlike a
  /// global symbol search, this finds copies that were loaded locally, as Python loads them.
  static std::optional<Library> mapped(std::string_view prefix);
  static std::optional<Library> load(const std::string& path);

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Points `function` at the symbol, or at null if there is none.
  template <typename Function>
  bool find(const char* name, Function*& function) const {
    function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr;
  }

  /// Like find, but throws an error that names the library and the symbol.
  template <typename Function>
  void require(const char* name, Function*& function) const {
    if (!find(name, function)) throw std::runtime_error(path_ + " has no " + name);
  }

 private:
  Library(void* handle, std::string path) : handle_(handle), path_(std::move(path)) {}
  [[nodiscard]] void* symbol(const char* name) const;

  void* handle_;
  std::string path_;
};

}  // namespace profrun::sys
