#include "quantize.h"

#include <array>

#include "capi/quantize.h"
#include "ir.h"
#include "value.h"

namespace lissom::python {
namespace {

using Report = tools::QuantizeReport;

// It borrows from the values, which the caller keeps.
tools::NamedValues to_sample(PyObject* batch) {
  tools::NamedValues values;
  PyObject* name = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(batch, &position, &name, &value) != 0;) {
    values[to_text(name)] = capi::as_sample(value == Py_None ? nullptr : unwrap(value));
  }
  return values;
}

// Takes the GIL back for the call, which is also when Ctrl-C is noticed.
void tell(PyObject* listener, std::string_view stage, int64_t done, int64_t total) {
  const PyGILState_STATE state = PyGILState_Ensure();
  PyObject* result =
      PyObject_CallFunction(listener, "sll", std::string(stage).c_str(), done, total);
  Py_DecRef(result);
  PyGILState_Release(state);
  checked(result);
}

Report run_unlocked(const tools::QuantizeRequest& request, const Options& options) {
  const Handle<PyThreadState, PyEval_RestoreThread> state(PyEval_SaveThread());
  return capi::quantize(request, options.get());
}

PyObject* number_or_none(const std::optional<double>& number) {
  return number ? PyFloat_FromDouble(*number) : none();
}

PyObject* to_fields(const Report& report) {
  const Object layers(make_tuple(report.layers.size(), [&](size_t i) {
    const auto& [name, op_type, why_float, sensitivity] = report.layers[i];
    return Py_BuildValue("NNNN", to_python(name.c_str()), to_python(op_type.c_str()),
                         why_float.empty() ? none() : to_python(why_float.c_str()),
                         number_or_none(sensitivity));
  }));
  const Object outputs(make_tuple(report.outputs.size(), [&](size_t i) {
    const auto& [name, error, agreement] = report.outputs[i];
    return Py_BuildValue("NdN", to_python(name.c_str()), error, number_or_none(agreement));
  }));
  return Py_BuildValue("slllOON", report.method.c_str(), report.samples, report.batches,
                       report.bytes, layers.get(), outputs.get(),
                       to_python(capi::describe(report).c_str()));
}

PyObject* quantize(Arguments args) {
  try {
    tools::QuantizeRequest request = {to_path(args[0]), to_path(args[2])};
    for (const tools::NamedValues& values : read_list(args[1], to_sample)) {
      request.samples.push_back(
          {"batch " + std::to_string(request.samples.size()), [values] { return values; }});
    }
    request.progress = std::bind_front(tell, args[4]);
    return to_fields(run_unlocked(request, to_options(args[3])));
  } catch (const Raised&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Failure(error.what());
  }
}

PyObject* progress_bar(Arguments args) {
  const int64_t done = PyLong_AsLong(args[1]);
  const int64_t total = PyLong_AsLong(args[2]);
  if (PyErr_Occurred() != nullptr) throw Raised();
  return to_python(capi::progress_bar(to_text(args[0]), done, total).c_str());
}

}  // namespace

void add_quantize_functions(PyObject* module) {
  static std::array functions = {
      define<quantize, 5>("quantize"),
      define<progress_bar, 3>("progress_bar"),
      PyMethodDef{},
  };
  check_status(PyModule_AddFunctions(module, functions.data()));
}

}  // namespace lissom::python
