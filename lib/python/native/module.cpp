// profrun._native: the agent's functions for Python. _native.pyi describes them.

#include "methods.hpp"
#include "stamps.hpp"

// After Python.h, which must come first.
#include <profrun.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "steps/detector.hpp"

namespace profrun::native {
namespace {

PyObject* answer_request = nullptr;

void log(PyObject* name, PyObject* value, bool automatic) {
  const Owned encoded_name(encoded(name));
  if (!encoded_name) return;
  const bool is_text = PyUnicode_Check(value) != 0;
  const Owned text(is_text ? encoded(value) : nullptr);
  const double number = is_text ? 0 : PyFloat_AsDouble(value);
  if (PyErr_Occurred() != nullptr) return;
  profrun_private_log(PyBytes_AsString(encoded_name.get()), number,
                      text ? PyBytes_AsString(text.get()) : nullptr, automatic);
}

void log_copy(PyObject* name, int64_t copy, bool automatic) {
  const Owned encoded_name(encoded(name));
  if (!encoded_name) return;
  const char* bytes = PyBytes_AsString(encoded_name.get());
  const steps::CopiedTerm term{copy, -1};
  const WithoutGil unlocked;
  profrun_private_log_copies(bytes, {&term, 1}, 0, automatic);
}

int64_t defer(PyObject* name, bool automatic) {
  const Owned bytes(encoded(name));
  return bytes ? profrun_private_defer(PyBytes_AsString(bytes.get()), automatic) : -1;
}

void deliver(int64_t ticket, PyObject* name, double value, bool automatic) {
  if (name == Py_None) return profrun_private_deliver(ticket, nullptr, value, automatic);
  if (const Owned bytes(encoded(name)); bytes)
    profrun_private_deliver(ticket, PyBytes_AsString(bytes.get()), value, automatic);
}

void note(PyObject* text, bool idle) {
  if (const Owned bytes(encoded(text)); bytes)
    profrun_private_note(PyBytes_AsString(bytes.get()), idle);
}

std::vector<Fact> facts_in(PyObject* facts) {
  std::vector<Fact> list;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(facts, &at, &name, &value) != 0;) {
    const bool is_text = PyUnicode_Check(value) != 0;
    list.push_back({PyUnicode_AsUTF8AndSize(name, nullptr), is_text ? 0 : PyFloat_AsDouble(value),
                    is_text ? PyUnicode_AsUTF8AndSize(value, nullptr) : nullptr});
    if (PyErr_Occurred() != nullptr) return {};
  }
  return list;
}

void report_facts(PyObject* facts) { profrun_private_report_facts(facts_in(facts)); }

void report_side_step(int64_t trial, double seconds, PyObject* metrics) {
  profrun_private_report_side_step(trial, seconds, facts_in(metrics));
}

void leak(PyObject* object) { Py_INCREF(object); }

/// Raises, once the agent has returned, an interrupt that came while it had called Python.
int raise_later(void* exception) {
  const Owned owned(static_cast<PyObject*>(exception));
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(owned.get())), owned.get());
  return -1;
}

bool ask(const char* request, const char* argument, char* reply, size_t capacity) {
  const PyGILState_STATE state = PyGILState_Ensure();
  int succeeded = 0;
  if (const Owned text(PyUnicode_DecodeFSDefault(argument)); text && answer_request != nullptr) {
    const Owned result(PyObject_CallFunction(answer_request, "sO", request, text.get()));
    const char* answer = nullptr;
    PyObject* interrupt = nullptr;
    if (result && PyArg_ParseTuple(result.get(), "pyO", &succeeded, &answer, &interrupt) != 0) {
      std::strncpy(reply, answer, capacity);
      if (interrupt != Py_None) Py_AddPendingCall(raise_later, Py_NewRef(interrupt));
    } else {
      succeeded = 0;
    }
  }
  PyErr_Clear();
  PyGILState_Release(state);
  return succeeded != 0;
}

void ask_later(const char* request) {
  const auto ask_now = [](void* text) {
    std::array<char, 64> ignored{};
    ask(static_cast<const char*>(text), "", ignored.data(), ignored.size() - 1);
    return 0;
  };
  Py_AddPendingCall(ask_now, const_cast<char*>(request));
}

void follow_on_main_thread() { ask_later("follow_outside_steps"); }

void connect_agent(PyObject* function) {
  static constexpr capture::python::Calls calls{ask, ask_later};
  const Owned earlier(answer_request);
  answer_request = function != Py_None ? Py_NewRef(function) : nullptr;
  profrun_private_connect(answer_request != nullptr ? &calls : nullptr);
}

/// Each value under its name in capitals.
template <typename Enum>
bool add_constants(PyObject* module) {
  return std::ranges::all_of(protocol::names_of<Enum>, [&](std::string_view name) {
    std::string capitals(name);
    for (char& letter : capitals)
      letter = static_cast<char>(letter >= 'a' ? letter - 'a' + 'A' : letter);
    return add_constant(module, capitals.c_str(), protocol::from_name<Enum>(name).value_or(Enum{}));
  });
}

bool add_members(PyObject* module) {
  const Owned range(make_range_type());
  const Owned driver(range ? make_driver() : nullptr);
  return driver && PyModule_AddObjectRef(module, "Range", range.get()) == 0 &&
         PyModule_AddObjectRef(module, "driver", driver.get()) == 0 &&
         add_constants<protocol::Phase>(module) && add_constants<protocol::Stage>(module) &&
         add_constant(module, "UNKNOWN", -1) &&
         add_constant(module, "IGNORED", steps::Outcome::ignored) &&
         add_constant(module, "NEEDS_FACTS", steps::Outcome::needs_facts) &&
         add_constant(module, "RECORDED", steps::Outcome::recorded) &&
         add_constant(module, "OPTIONAL", steps::Stamp::optional) &&
         add_constant(module, "REQUIRED", steps::Stamp::required) &&
         add_constant(module, "BOUNDING", steps::Stamp::bounding) &&
         add_constant(module, "ON_OTHER_DEVICE", StampOutcome::on_other_device) &&
         add_constant(module, "FAILED", StampOutcome::failed) &&
         add_constant(module, "FLOAT32", ScalarType::float32) &&
         add_constant(module, "FLOAT64", ScalarType::float64) &&
         add_constant(module, "BFLOAT16", ScalarType::bfloat16) &&
         add_constant(module, "AT_MEMORY_BOUND", CutCause::at_memory_bound) &&
         add_constant(module, "THREAD_ENDED", CutCause::thread_ended);
}

}  // namespace
}  // namespace profrun::native

PyMODINIT_FUNC PyInit__native() {
  using namespace profrun::native;
  static PyMethodDef methods[] = {
      method<profrun::native::connect_agent, StepsLock>("connect"),
      method<note>("note"),
      method<profrun_private_report_failure>("report_failure"),
      method<watch_crashes>("watch_crashes"),
      method<dump_stacks_on>("dump_stacks_on"),
      method<report_facts>("report_facts"),
      method<report_side_step>("report_side_step"),
      method<profrun_private_report_compilation>("report_compilation"),
      method<profrun_private_report_restored, StepsLock>("report_restored"),
      method<profrun_private_wants_nvtx>("wants_nvtx"),
      method<leak>("leak"),

      method<profrun::native::log>("log"),
      method<log_own_metric>("log_own_metric"),
      {"step", as_method(step), METH_FASTCALL | METH_KEYWORDS,
       "step(**metrics)\n--\n\nLog `metrics` and end the current step."},
      method<log_copy>("log_copy"),
      method<defer>("defer"),
      method<deliver>("deliver"),

      method<profrun_private_use_device, WithoutGil>("use_device"),
      method<use_device_clock>("use_device_clock"),
      method<set_capturing>("set_capturing"),
      method<stamp>("stamp"),
      method<stamp_training>("stamp_training"),
      method<profrun_private_stamp, WithoutGil>("stamp_stream"),
      method<training_stream>("training_stream"),
      method<profrun_private_copy_scalar, WithoutGil>("copy_scalar"),
      method<profrun_private_poll_device, WithoutGil>("poll_device"),
      method<profrun_private_pending_on_device>("pending_on_device"),
      method<profrun_private_device_awaits_peers>("device_awaits_peers"),
      method<profrun_private_read_device, WithoutGil>("read_device"),
      method<profrun_private_give_up_on_device, WithoutGil>("give_up_on_device"),
      method<dispatch>("dispatch"),
      method<profrun_private_finish_dispatch>("finish_dispatch"),

      method<profrun_start_profile, StepsLock>("start_profile"),
      method<profrun_stop_profile, StepsLock>("stop_profile"),
      method<profrun_private_yield_to_program_profiler, StepsLock>("yield_to_program_profiler"),
      method<profrun_private_cut_window, StepsLock>("cut_window"),
      method<profrun_private_has_edge_outside_steps, StepsLock>("has_edge_outside_steps"),
      method<profrun_private_follow_outside_steps, StepsLock>("follow_outside_steps"),
      method<follow_on_main_thread>("follow_on_main_thread"),
      method<profrun_private_await_steps, StepsLock>("await_steps"),
      method<profrun_private_set_stalling>("set_stalling"),
      method<profrun_private_shutdown, StepsLock>("shutdown"),
      {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "profrun._native", nullptr, -1, methods};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && add_members(module)) return module;
  Py_XDECREF(module);
  return nullptr;
}
