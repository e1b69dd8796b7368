// The context manager behind profrun.range. In C, because it runs many times a step.

#include "native.hpp"

namespace profrun::native {
namespace {

/// Holds no state of a call, so one object serves nested uses and all threads.
struct Range {
  PyObject ob_base;
  PyObject* bytes;  ///< Keeps the name alive.
  NamedRange range;
};

NamedRange& range_of(PyObject* object) { return reinterpret_cast<Range*>(object)->range; }

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  PyObject* name = nullptr;
  int quiet = 0;
  if (PyArg_ParseTuple(arguments, "U|p", &name, &quiet) == 0) return nullptr;
  const Owned bytes(encoded(name));
  PyObject* self = bytes ? PyType_GenericAlloc(type, 0) : nullptr;
  if (self == nullptr) return nullptr;
  reinterpret_cast<Range*>(self)->bytes = Py_NewRef(bytes.get());
  range_of(self) = {PyBytes_AsString(bytes.get()), static_cast<size_t>(PyBytes_Size(bytes.get())),
                    quiet != 0};
  return self;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<Range*>(self)->bytes);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

PyObject* enter(PyObject* self, PyObject*) {
  NamedRange& range = range_of(self);
  if (profrun_private_range_try_push(range)) Py_RETURN_NONE;
  if (!range.is_quiet && !profrun_private_started()) {
    const StepsLock lock;
    const steps::Action begin{steps::Action::Kind::begin_step};
    profrun_private_apply({&begin, 1});
  }
  profrun_private_range_push(range);
  Py_RETURN_NONE;
}

PyObject* leave(PyObject* self, PyObject* const*, Py_ssize_t) {
  profrun_private_range_pop(range_of(self));
  Py_RETURN_NONE;
}

}  // namespace

PyObject* make_range_type() {
  static PyMethodDef methods[] = {{"__enter__", enter, METH_NOARGS, nullptr},
                                  {"__exit__", as_method(leave), METH_FASTCALL, nullptr},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(create)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"profrun._native.Range", sizeof(Range), 0, Py_TPFLAGS_DEFAULT, slots};
  return PyType_FromSpec(&spec);
}

}  // namespace profrun::native
