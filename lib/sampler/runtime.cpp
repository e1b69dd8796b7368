#include "sampler/runtime.hpp"

#include <elf.h>
#include <fcntl.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <sstream>
#include <system_error>

#include "sampler/elf_symbols.hpp"
#include "sampler/unreadable.hpp"
#include "sys/files.hpp"

namespace profrun::sampler {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 10> symbol_names = {
    "_PyRuntime",   "PyType_Type", "PyCode_Type", "PyFrame_Type",  "PyUnicode_Type",
    "PyBytes_Type", "Py_Version",  "Py_NewRef",   "PyCMethod_New", "_Py_NegativeRefcount"};

/// Remembers a few results for all threads.
template <typename Value>
class Memo {
 public:
  std::optional<Value> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto known = values_.find(key);
    return known == values_.end() ? std::nullopt : std::optional(known->second);
  }
  void keep(const std::string& key, const Value& value) {
    const std::lock_guard lock(mutex_);
    if (values_.size() == 256) values_.clear();
    values_.insert_or_assign(key, value);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Value> values_;
};

void require_access(const RemoteMemory& memory) {
  const int error = memory.access_error();
  if (error == 0 || error == ESRCH || error == ENOMEM) return;
  throw Unreadable("reading the job's memory was refused (" +
                   std::generic_category().message(error) +
                   "); a seccomp filter or kernel.yama.ptrace_scope above 1 does that");
}

Range exec_mark_of(const fs::path& process) {
  const std::string entries = sys::read_file(process / "auxv").value_or("");
  for (size_t at = 0; at < entries.size(); at += sizeof(Elf64_auxv_t)) {
    if (field(entries, at) == AT_RANDOM) return {field(entries, at + 8), 16};
  }
  return {};
}

/// `identity` is the file's device, inode and path.
Symbols symbols_of(const fs::path& file, const std::string& identity) {
  static Memo<Symbols> by_file;
  if (std::optional<Symbols> known = by_file.find(identity)) return *known;
  const sys::Fd fd = sys::try_open_fd(file, O_RDONLY | O_NONBLOCK);
  if (!fd) return {};
  Symbols symbols = exported_symbols(fd.get(), symbol_names);
  by_file.keep(identity, symbols);
  return symbols;
}

/// As for the dynamic linker, the executable's symbols come before a library's.
Symbols python_symbols(const fs::path& process) {
  std::error_code ignored;
  const std::string executable = fs::read_symlink(process / "exe", ignored);
  std::istringstream maps(sys::read_file(process / "maps").value_or(""));
  std::set<std::string> seen;
  Symbols addresses;
  bool has_lost_library = false;
  for (std::string line; std::getline(maps, line);) {
    // 7f3c1a200000-7f3c1a2f5000 r--p 00000000 fe:00 1234   /usr/lib/libpython3.11.so.1.0
    const size_t slash = line.find('/');
    const size_t offset = line.find(" 00000000 ");
    if (slash == std::string::npos || offset > slash) continue;
    const std::string path = line.substr(slash);
    const bool is_executable = path == executable;
    const bool is_library = path.substr(path.rfind('/')).starts_with("/libpython");
    if (!(is_executable || is_library) || !seen.insert(path).second) continue;
    has_lost_library |= is_library && path.ends_with(" (deleted)");
    const fs::path file = process / (is_executable ? "exe" : "root" + path);
    const uintptr_t start = std::stoull(line, nullptr, 16);
    for (const auto& [name, distance] : symbols_of(file, line.substr(offset))) {
      if (is_executable || !addresses.contains(name)) addresses[name] = start + distance;
    }
  }
  if (has_lost_library && !addresses.contains("PyCode_Type")) {
    throw Unreadable("the job's libpython was deleted or replaced after it had been loaded");
  }
  return addresses;
}

/// The type of `type` is itself, at an offset that depends on the build.
bool is_relocated(const RemoteMemory& memory, uintptr_t type_type) {
  const std::string start = memory.read({type_type, 32});
  return type_type != 0 && (field(start, 8) == type_type || field(start, 24) == type_type);
}

/// As PY_VERSION_HEX. Before 3.11 it shows only in the functions that each version added.
uint32_t version_of(const RemoteMemory& memory, const Symbols& symbols) {
  if (symbols.contains("Py_Version")) {
    return static_cast<uint32_t>(memory.pointer_at(symbols.at("Py_Version")));
  }
  if (symbols.contains("Py_NewRef")) return 0x030A00F0;
  if (symbols.contains("PyCMethod_New")) return 0x030900F0;
  throw Unreadable("a Python before 3.9 is not supported, only 3.10 and later");
}

std::optional<Runtime> locate(const RemoteMemory& memory, const fs::path& process) {
  Symbols symbols = python_symbols(process);
  if (!symbols.contains("PyCode_Type")) return std::nullopt;
  require_access(memory);
  if (!is_relocated(memory, symbols["PyType_Type"])) return std::nullopt;
  const uint32_t version = version_of(memory, symbols);
  const std::string debug_offsets = memory.read({symbols["_PyRuntime"], debug_offsets_size});
  if (version >> 24U != 3 || debug_offsets.empty()) return std::nullopt;
  if (symbols.contains("_Py_NegativeRefcount")) {
    throw Unreadable("a debug build of Python is not supported");
  }
  return Runtime{.layout = layout_of(version, debug_offsets),
                 .address = symbols["_PyRuntime"],
                 .type_type = symbols["PyType_Type"],
                 .code_type = symbols["PyCode_Type"],
                 .frame_type = symbols["PyFrame_Type"],
                 .str_type = symbols["PyUnicode_Type"],
                 .bytes_type = symbols["PyBytes_Type"]};
}

/// Whether the layout leads to what is known to be there.
bool fits_layout(const RemoteMemory& memory, const Runtime& runtime) {
  const Layout& layout = runtime.layout;
  const uintptr_t thread = memory.pointer_at(runtime.first_thread().address);
  const std::string gil = memory.read({runtime.gil, Layout::gil_locked + 4});
  return memory.pointer_at(runtime.code_type + Layout::object_type) == runtime.type_type &&
         memory.pointer_at(runtime.code_type + Layout::type_basic_size) == layout.code.size &&
         (thread == 0 ||
          memory.pointer_at(thread + layout.thread.interpreter) == runtime.interpreter) &&
         field(gil, Layout::gil_holder) != 0 && field<uint32_t>(gil, Layout::gil_locked) <= 1;
}

/// Fills in the interpreter and the GIL. False if Python is not running.
bool find_interpreter(const RemoteMemory& memory, Runtime& runtime) {
  const Layout& layout = runtime.layout;
  // A thread that ends or a process that exits can spoil one look.
  for (int look = 0; look < 5; ++look) {
    runtime.interpreter = runtime.running_interpreter(memory.read(runtime.status()));
    if (runtime.interpreter == 0) return false;
    if (memory.read(runtime.exec_mark) != runtime.exec_mark_bytes) return false;
    runtime.gil = layout.minor <= 11
                      ? runtime.address + layout.runtime.gil
                      : memory.pointer_at(runtime.interpreter + layout.interpreter.gil);
    if (fits_layout(memory, runtime)) return true;
  }
  throw Unreadable("this build of Python 3." + std::to_string(layout.minor) +
                   " does not have the usual layout in memory");
}

}  // namespace

Range Runtime::status() const {
  return {address + layout.runtime.initialized,
          layout.runtime.main_thread + 8 - layout.runtime.initialized};
}

uintptr_t Runtime::running_interpreter(std::string_view status) const {
  if (field<int>(status, 0) != 1) return 0;
  return field(status, layout.runtime.main_interpreter - layout.runtime.initialized);
}

uint64_t Runtime::main_thread(std::string_view status) const {
  return field(status, layout.runtime.main_thread - layout.runtime.initialized);
}

std::optional<Runtime> find_runtime(const RemoteMemory& memory) {
  // Forks share the mark, which spares them the reading of thousands of mappings.
  static Memo<Runtime> by_exec_mark;
  const fs::path process = "/proc/" + std::to_string(memory.pid());
  const Range mark = exec_mark_of(process);
  if (mark.size == 0) {
    // A process that hides its mappings, as sudo does, shows only its name.
    if (sys::read_file(process / "comm").value_or("").starts_with("python")) require_access(memory);
    return std::nullopt;
  }
  const std::string mark_bytes = memory.read(mark);
  std::optional<Runtime> runtime = by_exec_mark.find(mark_bytes);
  if (!runtime || !is_relocated(memory, runtime->type_type)) runtime = locate(memory, process);
  if (!runtime || mark_bytes.empty()) return std::nullopt;
  runtime->exec_mark = mark;
  runtime->exec_mark_bytes = mark_bytes;
  if (!find_interpreter(memory, *runtime)) return std::nullopt;
  by_exec_mark.keep(mark_bytes, *runtime);
  return runtime;
}

}  // namespace profrun::sampler
