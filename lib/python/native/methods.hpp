#pragma once

#include "native.hpp"

// After Python.h, which must come first.
#include <tuple>
#include <type_traits>

/// Makes Python methods of plain C++ functions.
namespace profrun::native {

/// An Id is given as the object itself, as its id(), or as None.
template <typename Value>
Value from_python(PyObject* object) {
  if constexpr (std::is_same_v<Value, PyObject*>) {
    return object;
  } else if constexpr (std::is_same_v<Value, bool>) {
    return object == Py_True;
  } else if constexpr (std::is_same_v<Value, double>) {
    return PyFloat_AsDouble(object);
  } else if constexpr (std::is_same_v<Value, const char*>) {
    return object == Py_None ? nullptr : PyBytes_AsString(object);
  } else if constexpr (std::is_same_v<Value, steps::Id>) {
    const void* address = PyLong_CheckExact(object) ? PyLong_AsVoidPtr(object) : object;
    return object == Py_None ? steps::Id::none : steps::Id{reinterpret_cast<uintptr_t>(address)};
  } else {
    return static_cast<Value>(PyLong_AsLongLong(object));
  }
}

template <typename Value>
PyObject* to_python(Value value) {
  if constexpr (std::is_same_v<Value, bool>) {
    return Py_NewRef(value ? Py_True : Py_False);
  } else {
    return PyLong_FromLongLong(static_cast<long long>(value));
  }
}

struct NoGuard {};

/// The function raises by setting Python's error, as a call into Python does.
template <typename Guard, typename Result, typename... Values>
PyObject* call_with(Result (*function)(Values...), PyObject* const* arguments, Py_ssize_t count) {
  if (count != sizeof...(Values)) return PyErr_Format(PyExc_TypeError, "wrong number of arguments");
  std::tuple<Values...> values;
  std::apply([&](Values&... each) { ((each = from_python<Values>(*arguments++)), ...); }, values);
  if (PyErr_Occurred() != nullptr) return nullptr;
  const auto call = [&] {
    [[maybe_unused]] const Guard guard{};
    return std::apply(function, values);
  };
  if constexpr (std::is_void_v<Result>) {
    call();
    return PyErr_Occurred() == nullptr ? Py_NewRef(Py_None) : nullptr;
  } else {
    const Result result = call();
    return PyErr_Occurred() == nullptr ? to_python(result) : nullptr;
  }
}

/// `Guard`, such as StepsLock or WithoutGil, lives for the length of the call.
template <auto Function, typename Guard = NoGuard>
PyMethodDef method(const char* name) {
  const auto call = [](PyObject*, PyObject* const* arguments, Py_ssize_t count) {
    return call_with<Guard>(Function, arguments, count);
  };
  return {name, as_method(+call), METH_FASTCALL, nullptr};
}

template <typename Enum>
bool add_constant(PyObject* module, const char* name, Enum value) {
  return PyModule_AddIntConstant(module, name, static_cast<long>(value)) == 0;
}

}  // namespace profrun::native
