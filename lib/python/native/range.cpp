// The context manager behind profrun.range. In C, because it runs many times a step.

#include "native.hpp"

namespace profrun::native {
namespace {

/// Holds no state of a call, so one object serves nested uses and all threads.
struct Range {
  PyObject ob_base;
  PyObject* bytes;  ///< Keeps `name` alive.
  char* name;
  Py_ssize_t size;
  int quiet;
};

Range& as_range(PyObject* object) { return *reinterpret_cast<Range*>(object); }

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject*) {
  PyObject* name = nullptr;
  int quiet = 0;
  if (PyArg_ParseTuple(arguments, "U|p", &name, &quiet) == 0) return nullptr;
  PyObject* self = PyType_GenericAlloc(type, 0);
  if (self == nullptr) return nullptr;
  Range& range = as_range(self);
  range.quiet = quiet;
  range.bytes = encoded(name);
  if (range.bytes != nullptr &&
      PyBytes_AsStringAndSize(range.bytes, &range.name, &range.size) == 0) {
    return self;
  }
  Py_DECREF(self);
  return nullptr;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(as_range(self).bytes);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject*>(type));
}

PyObject* enter(PyObject* self, PyObject*) {
  const Range& range = as_range(self);
  if (range.quiet == 0 && profrun_private_started() == 0) {
    const StepsLock lock;
    profrun_private_begin_step();
  }
  profrun_private_range_push(range.name, static_cast<size_t>(range.size), range.quiet);
  Py_RETURN_NONE;
}

PyObject* leave(PyObject* self, PyObject* const*, Py_ssize_t) {
  const Range& range = as_range(self);
  profrun_private_range_pop(range.name, static_cast<size_t>(range.size));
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
  static PyType_Spec spec = {"profrun._native.Range", sizeof(Range), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return PyType_FromSpec(&spec);
}

}  // namespace profrun::native
