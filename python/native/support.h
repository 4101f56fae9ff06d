// The little that it takes to use Python's limited API from C++.
#pragma once

#include <Python.h>

#include <cstring>
#include <exception>
#include <lissom/lissom.hpp>
#include <new>
#include <span>

#include "capi/progress.h"

namespace lissom::python {

using Arguments = std::span<PyObject* const>;
using Object = Handle<PyObject, Py_DecRef>;

// lissom.Error.
inline PyObject* error_type = nullptr;

// Says that Python's error indicator is set.
struct Raised : std::exception {};

// The result of a Python function that returns null when it raises.
template <class T>
T* checked(T* result) {
  if (result == nullptr) throw Raised();
  return result;
}

inline void check_status(int status) {
  if (status < 0) throw Raised();
}

inline PyObject* none() { return Py_NewRef(Py_None); }

// File names and ONNX strings need not be valid UTF-8.
inline PyObject* to_python(const char* text) {
  const auto size = static_cast<Py_ssize_t>(std::strlen(text));
  return checked(PyUnicode_DecodeUTF8(text, size, "backslashreplace"));
}

inline const char* to_text(PyObject* text) {
  return checked(PyUnicode_AsUTF8AndSize(text, nullptr));
}

// Of an int, such as a stream's handle.
inline void* to_pointer(PyObject* number) {
  void* pointer = PyLong_AsVoidPtr(number);
  if (PyErr_Occurred() != nullptr) throw Raised();
  return pointer;
}

// Steals what `item` gives for each index.
template <class Item>
PyObject* make_tuple(size_t size, const Item& item) {
  Object tuple(checked(PyTuple_New(static_cast<Py_ssize_t>(size))));
  for (size_t i = 0; i < size; ++i) {
    PyTuple_SetItem(tuple.get(), static_cast<Py_ssize_t>(i), checked(item(i)));
  }
  return tuple.release();
}

template <class Item>
auto read_list(PyObject* list, const Item& item) {
  const Py_ssize_t size = PyList_Size(list);
  if (size < 0) throw Raised();
  std::vector<decltype(item(list))> items;
  items.reserve(size);
  for (Py_ssize_t i = 0; i < size; ++i) items.push_back(item(checked(PyList_GetItem(list, i))));
  return items;
}

// Calls a function of the C API while other Python threads run.
template <class Function, class... Args>
void call_unlocked(Function function, Args... args) {
  PyThreadState* state = PyEval_SaveThread();
  lissom_error* error = function(args...);
  PyEval_RestoreThread(state);
  check(error);
}

// The same for C++ that may throw. The work must touch no Python object.
template <class Work>
auto unlocked(const Work& work) {
  const Handle<PyThreadState, PyEval_RestoreThread> state(PyEval_SaveThread());
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Failure(error.what());
  }
}

// While it lives, a compile on this thread shows its progress, and Python's signal handlers run.
[[nodiscard]] inline std::shared_ptr<void> watch_compile() {
  return capi::watch_progress([] {
    const PyGILState_STATE state = PyGILState_Ensure();
    const int status = PyErr_CheckSignals();
    PyGILState_Release(state);
    check_status(status);
  });
}

// A function of `count` positional arguments, whose C++ exceptions become Python's.
template <PyObject* (*function)(Arguments), Py_ssize_t count>
PyMethodDef define(const char* name) noexcept {
  const auto entry = [](PyObject*, PyObject* const* args, Py_ssize_t given) -> PyObject* {
    if (given != count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments", count);
    try {
      return function({args, count});
    } catch (const Failure& failure) {
      if (PyErr_Occurred() != nullptr) return nullptr;  // Such as the Ctrl-C that stopped the work.
      const char* text = failure.what();
      const Object message(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)),
                                                "backslashreplace"));
      if (message) PyErr_SetObject(error_type, message.get());
      return nullptr;
    } catch (const std::bad_alloc&) {
      return PyErr_NoMemory();
    } catch (const Raised&) {
      return nullptr;
    }
  };
  // NOLINTNEXTLINE(bugprone-casting-through-void): METH_FASTCALL says what the type really is.
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(+entry)), METH_FASTCALL};
}

}  // namespace lissom::python
