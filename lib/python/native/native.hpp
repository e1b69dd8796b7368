#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "agent/private.hpp"

namespace profrun::native {

using namespace agent;

/// Holds the agent's lock on steps. Its holder may need the GIL to call Python, so this lets go of
/// the GIL while it waits.
class StepsLock {
 public:
  StepsLock() {
    while (!profrun_private_try_lock()) {
      PyThreadState* state = PyEval_SaveThread();
      profrun_private_lock();
      // Python ends a daemon thread that asks for the GIL at exit, which must not hold the lock
      // then.
      profrun_private_unlock();
      PyEval_RestoreThread(state);
    }
  }
  StepsLock(const StepsLock&) = delete;
  StepsLock& operator=(const StepsLock&) = delete;
  ~StepsLock() { profrun_private_unlock(); }
};

/// For calls that CUDA may hold up.
class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Owns a reference, which may be null.
class Owned {
 public:
  explicit Owned(PyObject* object) : object_(object) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { Py_XDECREF(object_); }

  [[nodiscard]] PyObject* get() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  PyObject* object_;
};

/// A string as UTF-8 bytes, with escapes for lone surrogates. Null on an error.
inline PyObject* encoded(PyObject* text) {
  return PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
}

/// The table of methods wants every signature cast to one.
template <typename Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

/// profrun.step(). It is native, since a Python frame would add a tenth to its time.
PyObject* step(PyObject* module, PyObject* const* values, Py_ssize_t positional, PyObject* names);
/// Logs any value of the program's. Only a float is handled without Python.
void log_own_metric(PyObject* name, PyObject* value);

/// These two are in crash_handler.cpp: see watch_crashes() in _native.pyi.
void watch_crashes(const char* path_prefix, int rank, bool is_worker, int dump_signal,
                   int dump_descriptor, bool may_wrap_handlers);
bool dump_stacks_on(int signal);

/// The type profrun._native.Range.
PyObject* make_range_type();
/// The object profrun._native.driver.
PyObject* make_driver();

}  // namespace profrun::native
