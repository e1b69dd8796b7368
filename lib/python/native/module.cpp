// profrun._native: the agent's functions for Python. _native.pyi describes them.

#include "native.hpp"

// After Python.h, which must come first.
#include <profrun.h>

#include <array>
#include <cstring>
#include <tuple>
#include <type_traits>

namespace profrun::native {
namespace {

PyObject* host = nullptr;

/// `cuda` lets go of the interpreter's lock, since CUDA may hold the call up.
enum class Locking { none, steps, cuda };

class WithoutInterpreterLock {
 public:
  explicit WithoutInterpreterLock(bool lets_go = true)
      : state_(lets_go ? PyEval_SaveThread() : nullptr) {}
  WithoutInterpreterLock(const WithoutInterpreterLock&) = delete;
  WithoutInterpreterLock& operator=(const WithoutInterpreterLock&) = delete;
  ~WithoutInterpreterLock() {
    if (state_ != nullptr) PyEval_RestoreThread(state_);
  }

 private:
  PyThreadState* state_;
};

template <typename Result, typename... Numbers>
PyObject* call_with(Result (*function)(Numbers...), PyObject* const* arguments, Py_ssize_t count,
                    Locking locking) {
  if (count != sizeof...(Numbers)) {
    PyErr_SetString(PyExc_TypeError, "wrong number of arguments");
    return nullptr;
  }
  std::tuple<Numbers...> numbers;
  std::apply(
      [&](Numbers&... each) {
        ((each = static_cast<Numbers>(PyLong_AsLongLong(*arguments++))), ...);
      },
      numbers);
  if (PyErr_Occurred() != nullptr) return nullptr;
  const auto call = [&] {
    const WithoutInterpreterLock unlocked(locking == Locking::cuda);
    return std::apply(function, numbers);
  };
  if constexpr (!std::is_void_v<Result>) {
    return PyLong_FromLongLong(call());
  } else if (locking == Locking::steps) {
    const StepsLock lock;
    call();
  } else {
    call();
  }
  Py_RETURN_NONE;
}

/// A method for a function that takes only whole numbers.
template <auto Function, Locking Lock = Locking::none>
PyMethodDef method(const char* name) {
  const auto call = [](PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    return call_with(Function, arguments, count, Lock);
  };
  return {name, as_method(+call), METH_FASTCALL, nullptr};
}

PyObject* log(PyObject*, PyObject* const* arguments, Py_ssize_t count) {
  if (count != 3) return PyErr_Format(PyExc_TypeError, "log(name, value, automatic)");
  const Owned name(encoded(arguments[0]));
  if (!name) return nullptr;
  const bool is_text = PyUnicode_Check(arguments[1]) != 0;
  const Owned text(is_text ? encoded(arguments[1]) : nullptr);
  const double number = is_text ? 0 : PyFloat_AsDouble(arguments[1]);
  if (PyErr_Occurred() != nullptr) return nullptr;
  profrun_private_log(PyBytes_AsString(name.get()), number,
                      text ? PyBytes_AsString(text.get()) : nullptr,
                      arguments[2] == Py_True ? 1 : 0);
  Py_RETURN_NONE;
}

PyObject* log_floats(PyObject*, PyObject* metrics) {
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(metrics, &at, &name, &value) != 0;) {
    if (PyFloat_CheckExact(value) && PyUnicode_AsUTF8AndSize(name, nullptr) != nullptr) continue;
    PyErr_Clear();
    Py_RETURN_FALSE;
  }
  for (Py_ssize_t at = 0; PyDict_Next(metrics, &at, &name, &value) != 0;) {
    profrun_private_log(PyUnicode_AsUTF8AndSize(name, nullptr), PyFloat_AsDouble(value), nullptr,
                        0);
  }
  Py_RETURN_TRUE;
}

PyObject* deliver(PyObject*, PyObject* arguments) {
  long long ticket = 0;
  const char* name = nullptr;
  double value = 0;
  int automatic = 0;
  if (PyArg_ParseTuple(arguments, "Lzdp", &ticket, &name, &value, &automatic) == 0) return nullptr;
  profrun_private_deliver(ticket, name, value, automatic);
  Py_RETURN_NONE;
}

PyObject* log_copies(PyObject*, PyObject* arguments) {
  PyObject* text = nullptr;
  const char* copies = nullptr;
  Py_ssize_t bytes = 0;
  double addend = 0;
  int automatic = 0;
  if (PyArg_ParseTuple(arguments, "Uy#dp", &text, &copies, &bytes, &addend, &automatic) == 0)
    return nullptr;
  const Owned encoded_name(encoded(text));
  if (!encoded_name) return nullptr;
  const char* name = PyBytes_AsString(encoded_name.get());
  {
    const WithoutInterpreterLock unlocked;
    profrun_private_log_copies(name, reinterpret_cast<const int64_t*>(copies),
                               static_cast<size_t>(bytes) / sizeof(int64_t), addend, automatic);
  }
  Py_RETURN_NONE;
}

PyObject* note(PyObject*, PyObject* arguments) {
  PyObject* text = nullptr;
  int idle = 0;
  if (PyArg_ParseTuple(arguments, "U|p", &text, &idle) == 0) return nullptr;
  const Owned bytes(encoded(text));
  if (!bytes) return nullptr;
  profrun_private_note(PyBytes_AsString(bytes.get()), idle);
  Py_RETURN_NONE;
}

PyObject* report_failure(PyObject*, PyObject* arguments) {
  const char* error = nullptr;
  const char* traceback = nullptr;
  if (PyArg_ParseTuple(arguments, "yy", &error, &traceback) == 0) return nullptr;
  profrun_private_report_failure(error, traceback);
  Py_RETURN_NONE;
}

PyObject* leak(PyObject*, PyObject* object) {
  Py_INCREF(object);
  Py_RETURN_NONE;
}

/// Raises, once the agent has returned, an interrupt that came while it had called back.
int raise_later(void* exception) {
  const Owned owned(static_cast<PyObject*>(exception));
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(owned.get())), owned.get());
  return -1;
}

int call_host(const char* request, const char* argument, char* reply, size_t capacity) {
  // From a thread that must not wait for the interpreter's lock.
  if (std::strcmp(request, "cut_full_window_soon") == 0) {
    const auto cut = [](void*) {
      std::array<char, 64> ignored{};
      call_host("cut_full_window", "", ignored.data(), ignored.size() - 1);
      return 0;
    };
    return Py_AddPendingCall(cut, nullptr) == 0 ? 1 : 0;
  }
  const PyGILState_STATE state = PyGILState_Ensure();
  bool answered = false;
  if (const Owned text(PyUnicode_DecodeFSDefault(argument)); text && host != nullptr) {
    const Owned result(PyObject_CallFunction(host, "sO", request, text.get()));
    int succeeded = 0;
    const char* answer = nullptr;
    PyObject* interrupt = nullptr;
    if (result && PyArg_ParseTuple(result.get(), "pyO", &succeeded, &answer, &interrupt) != 0) {
      std::strncpy(reply, answer, capacity);
      answered = succeeded != 0;
      if (interrupt != Py_None) Py_AddPendingCall(raise_later, Py_NewRef(interrupt));
    }
  }
  PyErr_Clear();
  PyGILState_Release(state);
  return answered ? 1 : 0;
}

PyObject* connect(PyObject*, PyObject* function) {
  const Owned earlier(host);
  host = function != Py_None ? Py_NewRef(function) : nullptr;
  profrun_private_connect(host != nullptr ? call_host : nullptr);
  Py_RETURN_NONE;
}

}  // namespace
}  // namespace profrun::native

PyMODINIT_FUNC PyInit__native() {
  using namespace profrun::native;
  constexpr Locking steps = Locking::steps;
  constexpr Locking cuda = Locking::cuda;
  static PyMethodDef methods[] = {
      {"log", as_method(profrun::native::log), METH_FASTCALL, nullptr},
      {"log_floats", log_floats, METH_O, nullptr},
      {"deliver", deliver, METH_VARARGS, nullptr},
      {"note", note, METH_VARARGS, nullptr},
      {"report_failure", report_failure, METH_VARARGS, nullptr},
      {"connect", connect, METH_O, nullptr},
      {"leak", leak, METH_O, nullptr},
      {"log_copies", log_copies, METH_VARARGS, nullptr},
      method<profrun_private_pending_on_device>("pending_on_device"),
      method<profrun_private_use_device, cuda>("use_device"),
      method<profrun_private_set_capturing, cuda>("set_capturing"),
      method<profrun_private_stamp, cuda>("stamp"),
      method<profrun_private_poll_device, cuda>("poll_device"),
      method<profrun_private_give_up_on_device, cuda>("give_up_on_device"),
      method<profrun_private_copy_scalar, cuda>("copy_scalar"),
      method<profrun_private_active>("active"),
      method<profrun_private_wants_nvtx>("wants_nvtx"),
      method<profrun_private_defer>("defer"),
      method<profrun_private_phase_push>("phase_push"),
      method<profrun_private_phase_pop>("phase_pop"),
      method<profrun_private_budget_waits>("budget_waits"),

      method<profrun_private_claim_forward>("claim_forward"),
      method<profrun_private_claim_optimizer>("claim_optimizer"),
      method<profrun_private_set_stalling>("set_stalling"),
      method<profrun_private_claim_evaluation>("claim_evaluation"),
      method<profrun_private_mark>("mark"),
      method<profrun_private_set_skipped>("set_skipped"),
      method<profrun_private_add_samples>("add_samples"),
      method<profrun_private_set_progress>("set_progress"),
      method<profrun_private_enter_stage>("enter_stage"),
      method<profrun_private_leave_stage>("leave_stage"),
      method<profrun_step, steps>("step"),
      method<profrun_start_profile, steps>("start_profile"),
      method<profrun_stop_profile, steps>("stop_profile"),
      method<profrun_private_begin_step, steps>("begin_step"),
      method<profrun_private_restart_step, steps>("restart_step"),
      method<profrun_private_end_step, steps>("end_step"),
      method<profrun_private_set_step, steps>("set_step"),
      method<profrun_private_make_way, steps>("make_way"),
      method<profrun_private_cut_window, steps>("cut_window"),
      method<profrun_private_shutdown, steps>("shutdown"),
      {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "profrun._native", nullptr, -1, methods};
  PyObject* module = PyModule_Create(&definition);
  const Owned range(module != nullptr ? make_range_type() : nullptr);
  if (range && PyModule_AddObjectRef(module, "Range", range.get()) == 0) return module;
  Py_XDECREF(module);
  return nullptr;
}
