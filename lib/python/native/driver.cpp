// profrun._native.driver: hooks report events here. Each goes to the step detector, and the agent
// carries out the decision. _native.pyi describes the methods, and the GIL guards all the state.

#include "methods.hpp"
#include "stamps.hpp"

// After Python.h, which must come first.
#include <algorithm>
#include <bit>
#include <chrono>
#include <utility>

#include "steps/detector.hpp"

namespace profrun::native {
namespace {

using steps::Boundaries;
using steps::Decision;
using steps::Detector;
using steps::Id;
using steps::LossSum;
using steps::Outcome;
using steps::Slot;
using steps::Stamp;
using Kind = steps::Action::Kind;

/// Never destroyed, since threads may still report while the process exits.
Detector* detector = nullptr;
PyObject* callbacks = nullptr;         ///< The module profrun._core.driver_callbacks.
PyObject* compiled_values = nullptr;   ///< The dict in which compiled code leaves values.
PyObject* after_step_calls = nullptr;  ///< A list, or null while there are none.
PyObject* periodic_call = nullptr;
bool last_update_had_loss = false;

bool has_failed() { return PyErr_Occurred() != nullptr; }
Id this_thread() { return Id{PyThread_get_thread_ident()}; }
bool is_training_thread() { return this_thread() == detector->training_thread(); }

void connect_driver(PyObject* module, PyObject* values) {
  callbacks = Py_NewRef(module);
  compiled_values = Py_NewRef(values);
}

/// Compiled code cannot call the driver, so what it has done shows only at the next event.
void collect_compiled_values() {
  if (PyDict_Size(compiled_values) > 0)
    Py_XDECREF(PyObject_CallMethod(callbacks, "collect", nullptr));
}

void after_step(PyObject* function) {
  if (after_step_calls == nullptr) after_step_calls = PyList_New(0);
  if (after_step_calls != nullptr) PyList_Append(after_step_calls, function);
}

void run_after_step_calls() {
  const Owned calls(std::exchange(after_step_calls, nullptr));
  Py_XDECREF(PyObject_CallMethod(callbacks, "call_each", "O", calls.get()));
}

void call_now_and_then(PyObject* function) { periodic_call = Py_NewRef(function); }

/// The calls grow rarer as the job grows older. Some go by the count of steps, so that a job which
/// fills its GPU within a moment has had a few.
void run_periodic_call_if_due() {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  static const Clock::time_point first = Clock::now();
  static Clock::time_point due = first;
  const Clock::time_point now = Clock::now();
  const auto steps = static_cast<uint64_t>(detector->boundaries().steps());
  if ((now < due && !std::has_single_bit(steps)) || has_failed()) return;
  due = now + std::clamp<Clock::duration>((now - first) / 10, 200ms, 10s);
  Py_XDECREF(PyObject_CallNoArgs(periodic_call));
}

void carry_out(const Decision& decision) {
  stamp_for(decision);
  if (decision.actions().empty() || has_failed()) return;
  if (std::ranges::none_of(decision.actions(), &steps::Action::moves_steps))
    return profrun_private_apply(decision.actions());
  {
    const StepsLock lock;
    profrun_private_apply(decision.actions());
  }
  if (std::ranges::none_of(decision.actions(), &steps::Action::ends_step)) return;
  if (after_step_calls != nullptr) run_after_step_calls();
  if (periodic_call != nullptr) run_periodic_call_if_due();
}

/// Gives the detector one event, and has the agent act on the decision.
template <typename Result, typename... Parameters, typename... Values>
Result report(Result (Detector::*event)(Decision&, Parameters...), Values... values) {
  if (is_training_thread() && !has_failed()) collect_compiled_values();
  if (has_failed()) return Result();
  Decision decision;
  const auto act = [&] {
    detector->boundaries().announce_evaluation(decision);
    carry_out(decision);
  };
  if constexpr (std::is_void_v<Result>) {
    (detector->*event)(decision, values...);
    act();
  } else {
    const Result result = (detector->*event)(decision, values...);
    act();
    return result;
  }
}

template <typename Part>
Part& part() {
  if constexpr (std::is_same_v<Part, Boundaries>) {
    return detector->boundaries();
  } else if constexpr (std::is_same_v<Part, LossSum>) {
    return detector->loss();
  } else {
    return *detector;
  }
}

/// A member function of the detector or of a part of it, as a plain function.
template <auto Member>
struct Plain;

template <typename Result, typename... Values, Result (Detector::*Member)(Decision&, Values...)>
struct Plain<Member> {
  static Result call(Values... values) { return report(Member, values...); }
};

template <typename Result, typename Part, typename... Values, Result (Part::*Member)(Values...)>
  requires(!(std::is_same_v<Values, Decision&> || ...))
struct Plain<Member> {
  static Result call(Values... values) { return (part<Part>().*Member)(values...); }
};

template <typename Result, typename Part, Result (Part::*Member)() const>
struct Plain<Member> {
  static Result call() { return (part<Part>().*Member)(); }
};

template <auto Member>
PyMethodDef member(const char* name) {
  return method<Plain<Member>::call>(name);
}

// These two are callbacks of weak references.
void optimizer_gone(Id optimizer, PyObject* /*reference*/) { detector->optimizer_gone(optimizer); }
void drop_iterator(Id iterator, PyObject* /*reference*/) { detector->drop_iterator(iterator); }

Outcome begin_fetch(Id iterator, bool is_grad_enabled) {
  return report(&Detector::begin_fetch, this_thread(), iterator, is_grad_enabled);
}

Outcome begin_backward(int64_t nodes) {
  // Activation checkpointing runs backward passes within one.
  if (detector->is_in_backward()) return Outcome::ignored;
  return stamp_training() ? report(&Detector::begin_backward, this_thread(), nodes)
                          : Outcome::recorded;
}

Outcome begin_update(Id optimizer, bool has_closure) {
  const bool is_recorded = !detector->is_update_nested() && !stamp_training();
  return report(&Detector::begin_update, this_thread(), optimizer, has_closure, is_recorded);
}

bool begin_replay(bool has_backward, Id first_optimizer) {
  // The graph of a single layer is replayed within a backward pass, and is a part of it.
  if (detector->is_in_backward() || !stamp_training()) return false;
  report(&Detector::begin_replay, this_thread(), has_backward, first_optimizer);
  return true;
}

bool begin_wait() {
  if (detector->is_waiting() || detector->is_saving_jointly()) return false;
  if (has_device_clock() && stamp(Stamp::optional) != StampOutcome::done) return false;
  report(&Detector::begin_wait);
  return true;
}

/// On a GPU, backward passes run on autograd's thread while the training thread waits.
bool is_thread_of_training(PyObject* get_graph_task) {
  if (is_training_thread()) return true;
  const Owned task(detector->is_in_backward() ? PyObject_CallNoArgs(get_graph_task) : nullptr);
  return task && from_python<int64_t>(task.get()) != -1;
}

/// A callback of the garbage collector, in which Python would swallow what a signal handler raises.
/// It does without report(), since the collector runs between any two allocations, on any thread.
int64_t explicit_collections_so_far = 0;

int64_t explicit_collections() { return explicit_collections_so_far; }

/// At the start of a full collection. Python begins one itself only once it is due.
bool is_called_for() {
  const Owned module(PyImport_ImportModule("gc"));
  const auto oldest = [&](const char* function) {
    const Owned numbers(module ? PyObject_CallMethod(module.get(), function, nullptr) : nullptr);
    return numbers ? PyLong_AsLong(PyTuple_GetItem(numbers.get(), 2)) : 0;
  };
  return PyGC_IsEnabled() == 0 || oldest("get_count") <= oldest("get_threshold");
}

void on_collection(PyObject* get_graph_task, PyObject* phase, PyObject* info) {
  const bool starts = PyUnicode_CompareWithASCIIString(phase, "start") == 0;
  if (starts && detector->is_saving_jointly()) return;
  Decision decision;
  // A full collection can outlast the host's lead. A forked child may collect before it has been
  // told to leave CUDA alone.
  PyObject* generation = PyDict_GetItemString(info, "generation");
  const bool is_full = generation != nullptr && from_python<int>(generation) == 2;
  if (is_full && has_device_clock() && !is_forked_from_device_clock() &&
      is_thread_of_training(get_graph_task)) {
    decision.stamp = Stamp::optional;
  }
  if (is_full && starts && detector->boundaries().has_trained() && Py_IsInitialized() != 0 &&
      is_called_for())
    ++explicit_collections_so_far;
  // Whichever thread collects, all others wait.
  starts ? decision.push(Slot::gc) : decision.pop(Slot::gc);
  carry_out(decision);
}

bool may_time_wait() {
  return !has_device_clock() || (!has_sparse_stamps() && profrun_private_may_time_wait());
}

bool has_logged_loss() { return last_update_had_loss; }

int64_t training_batches() {
  const steps::PassPtr& pass = detector->boundaries().training_pass();
  return pass ? pass->batches : -1;
}

bool is_training_pass_exhausted() {
  const steps::PassPtr& pass = detector->boundaries().training_pass();
  return pass && pass->is_exhausted;
}

bool has_updated() {
  collect_compiled_values();
  return detector->boundaries().has_updated();
}

void log_loss(const char* name, LossSum& loss) {
  if (loss.has_tensors()) {
    // Python gives the number of a copy of its tensors' sum, or else has seen to the metric itself.
    const Owned copy(PyObject_CallMethod(callbacks, "log_tensor_loss", "sdi", name, loss.known(),
                                         loss.copies().empty() ? 0 : 1));
    if (!copy || from_python<int64_t>(copy.get()) < 0) return;
    loss.add_last({from_python<int64_t>(copy.get()), -1});
  }
  if (loss.copies().empty()) return profrun_private_log(name, loss.known(), nullptr, true);
  const WithoutGil unlocked;
  profrun_private_log_copies(name, loss.copies(), loss.known(), true);
}

void log_update(PyObject* optimizer, PyObject* rate) {
  LossSum loss = std::exchange(detector->loss(), {});
  const Id id = from_python<Id>(optimizer);
  if (detector->metric_names().needs_names(id, loss.has_terms())) {
    Py_XDECREF(PyObject_CallMethod(callbacks, "watch_optimizer", "(O)", optimizer));
    detector->name_metrics(id, loss.has_terms());
  }
  // A copy, since the calls below may let other threads report.
  const std::optional<steps::MetricNames::Names> names = detector->metric_names().of(id);
  if (!names) return;
  if (PyFloat_CheckExact(rate)) {
    profrun_private_log(names->rate.c_str(), PyFloat_AsDouble(rate), nullptr, true);
  } else if (rate != Py_None) {
    Py_XDECREF(PyObject_CallMethod(callbacks, "log", "sOO", names->rate.c_str(), rate, Py_True));
  }
  if (loss.has_terms() && !has_failed()) log_loss(names->loss.c_str(), loss);
  last_update_had_loss = loss.has_terms();
}

/// A loop that only calls profrun.step() may train on a GPU too. Looking for the device is slow, so
/// it is done on ever fewer steps.
bool should_look_for_device() {
  return std::has_single_bit(static_cast<uint64_t>(detector->boundaries().steps() + 1));
}

void finish() {
  collect_compiled_values();
  report(&Detector::finish);
}

}  // namespace

PyObject* step(PyObject*, PyObject* const* values, Py_ssize_t positional, PyObject* names) {
  if (positional > 0) return PyErr_Format(PyExc_TypeError, "step() takes only keyword arguments");
  const Py_ssize_t count = names != nullptr ? PyTuple_Size(names) : 0;
  for (Py_ssize_t i = 0; i < count && !has_failed(); ++i)
    log_own_metric(PyTuple_GetItem(names, i), values[i]);
  if (!has_failed() && (has_device_clock() || should_look_for_device())) {
    Py_XDECREF(
        PyObject_CallMethod(callbacks, "stamp_own_step", "i", should_look_for_device() ? 1 : 0));
  }
  if (is_dispatching()) stamp(Stamp::required);
  if (!has_failed()) collect_compiled_values();
  report(&Detector::end_own_step);
  return has_failed() ? nullptr : Py_NewRef(Py_None);
}

void log_own_metric(PyObject* name, PyObject* value) {
  const char* text = PyFloat_CheckExact(value) ? PyUnicode_AsUTF8AndSize(name, nullptr) : nullptr;
  if (text != nullptr) return profrun_private_log(text, PyFloat_AsDouble(value), nullptr, false);
  PyErr_Clear();
  Py_XDECREF(PyObject_CallMethod(callbacks, "log", "OOO", name, value, Py_False));
}

PyObject* make_driver() {
  detector = new Detector;
  static PyMethodDef methods[] = {
      method<connect_driver>("connect"),
      method<after_step>("after_step"),
      method<call_now_and_then>("call_now_and_then"),
      member<&Detector::set_training_thread>("set_training_thread"),
      method<is_thread_of_training>("is_training_thread"),

      member<&Detector::optimizer_built>("optimizer_built"),
      method<optimizer_gone>("optimizer_gone"),
      member<&Detector::loader_built>("loader_built"),
      member<&Detector::add_iterator>("add_iterator"),
      method<drop_iterator>("drop_iterator"),
      method<begin_fetch>("begin_fetch"),
      member<&Detector::describe_fetch>("describe_fetch"),
      member<&Detector::end_fetch>("end_fetch"),
      member<&Detector::end_empty_fetch>("end_empty_fetch"),
      member<&Detector::begin_forward>("begin_forward"),
      member<&Detector::describe_input>("describe_input"),
      method<begin_backward>("begin_backward"),
      member<&Detector::end_gradients>("end_gradients"),
      member<&Detector::end_backward>("end_backward"),
      method<begin_update>("begin_update"),
      method<log_update>("log_update"),
      member<&Detector::end_update>("end_update"),
      member<&Detector::skip_update>("skip_update"),
      member<&Detector::compiled_update>("compiled_update"),
      member<&Boundaries::may_update_by_hand>("may_update_by_hand"),
      member<&Detector::update_by_hand>("update_by_hand"),
      member<&Detector::zero_grad>("zero_grad"),
      method<begin_replay>("begin_replay"),
      member<&Detector::replayed_update>("replayed_update"),
      member<&Detector::end_replay>("end_replay"),
      member<&Boundaries::needs_facts_at_eval_mode>("needs_facts_at_eval_mode"),
      member<&Detector::eval_mode>("eval_mode"),
      member<&Detector::train_mode>("train_mode"),
      member<&Detector::begin_phase>("begin_phase"),
      member<&Detector::end_phase>("end_phase"),
      member<&Detector::begin_joint_save>("begin_joint_save"),
      member<&Detector::end_joint_save>("end_joint_save"),
      method<may_time_wait>("may_time_wait"),
      method<begin_wait>("begin_wait"),
      member<&Detector::end_wait>("end_wait"),
      method<on_collection>("on_collection"),
      method<explicit_collections>("explicit_collections"),
      member<&Detector::unwind>("unwind"),

      member<&LossSum::add_number>("add_loss"),
      member<&LossSum::add_copy>("add_copied_loss"),
      member<&LossSum::add_tensor>("add_tensor_loss"),
      member<&LossSum::discard>("discard_loss"),
      member<&LossSum::has_terms>("has_loss"),
      member<&Detector::clear_loss_of_reruns>("clear_loss_of_reruns"),

      member<&Detector::hand_to>("hand_to"),
      member<&Boundaries::set_training>("set_training"),
      member<&Detector::begin_fit>("begin_fit"),
      member<&Detector::set_progress>("set_progress"),
      member<&Detector::add_samples>("add_samples"),
      member<&Detector::add_tokens>("add_tokens"),
      member<&Boundaries::limit_batch>("limit_batch"),
      member<&Detector::begin_step>("begin_step"),
      member<&Detector::end_step>("end_step"),
      member<&Boundaries::end_step_later>("end_step_later"),
      member<&Detector::end_step_if_due>("end_step_if_due"),
      member<&Detector::begin_evaluation>("begin_evaluation"),
      member<&Detector::end_evaluation_step>("end_evaluation_step"),
      member<&Detector::end_evaluation>("end_evaluation"),

      member<&Detector::before_own_window_edge>("before_own_window_edge"),
      method<finish>("finish"),
      member<&Detector::forget_step>("forget_step"),

      member<&Boundaries::framework>("framework"),
      method<has_updated>("has_updated"),
      member<&Boundaries::has_trained>("has_trained"),
      member<&Boundaries::steps>("steps"),
      member<&Boundaries::has_run_backward>("has_run_backward"),
      method<training_batches>("training_batches"),
      method<is_training_pass_exhausted>("is_training_pass_exhausted"),
      method<has_logged_loss>("has_logged_loss"),
      member<&Detector::is_in_backward>("is_in_backward"),
      member<&Detector::updates_begun>("updates_begun"),
      {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "profrun._native.driver", nullptr, -1,
                                   methods};
  return PyModule_Create(&definition);
}

}  // namespace profrun::native
