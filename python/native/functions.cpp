// Lets a model call Python.
#include "ir.h"
#include "value.h"

namespace lissom::python {
namespace {

// `adapter` gives a list of the results, or a string that says what went wrong.
lissom_error* call_adapter(PyObject* adapter, const lissom_call& call, lissom_results* results) {
  const Object operands(
      make_tuple(call.operand_count, [&](size_t i) { return lend(call.operands[i]); }));
  const Object sizes(
      make_tuple(call.size_count, [&](size_t i) { return PyLong_FromLong(call.sizes[i]); }));
  const Object texts(
      make_tuple(call.text_count, [&](size_t i) { return to_python(call.texts[i]); }));
  const Object answer(
      checked(PyObject_CallFunction(adapter, "OOOn", operands.get(), sizes.get(), texts.get(),
                                    static_cast<Py_ssize_t>(call.result_count))));
  if (PyUnicode_Check(answer.get()) != 0) return lissom_error_create(to_text(answer.get()));
  const auto values = read_list(answer.get(), unwrap);
  for (size_t i = 0; i < values.size(); ++i) {
    if (lissom_error* error = lissom_results_set(results, i, values[i])) return error;
  }
  return nullptr;
}

lissom_error* call_python(void* adapter, const lissom_call* call, lissom_results* results) {
  const PyGILState_STATE state = PyGILState_Ensure();
  lissom_error* error = nullptr;
  try {
    error = call_adapter(static_cast<PyObject*>(adapter), *call, results);
  } catch (const std::exception&) {
    PyErr_Clear();
    error = lissom_error_create("its values could not be exchanged with Python");
  }
  PyGILState_Release(state);
  return error;
}

}  // namespace

// A run may be about to call an adapter that is replaced, so none is ever freed.
PyObject* register_function(Arguments args) {
  check(lissom_register_function(to_text(args[0]), args[1] == Py_None ? nullptr : call_python,
                                 args[1]));
  Py_IncRef(args[1]);
  return none();
}

}  // namespace lissom::python
