// lissom._native: the C API, function by function. _native.pyi has the signatures.
#include <array>

#include "capi/read_models.h"
#include "ir.h"
#include "quantize.h"
#include "run.h"
#include "support.h"
#include "value.h"

namespace lissom::python {
namespace {

template <class T>
constexpr const char* kName = std::is_same_v<T, lissom_model>   ? "lissom.model"
                              : std::is_same_v<T, lissom_state> ? "lissom.state"
                                                                : "lissom.context";

template <class T>
T* handle(PyObject* capsule) {
  return static_cast<T*>(checked(PyCapsule_GetPointer(capsule, kName<T>)));
}

template <auto free, class T>
PyObject* make_handle(T* owned) {
  PyObject* capsule = PyCapsule_New(owned, kName<T>, [](PyObject* self) {
    free(static_cast<T*>(PyCapsule_GetPointer(self, kName<T>)));
  });
  if (capsule == nullptr) free(owned);
  return capsule;
}

capi::Entries to_entries(PyObject* dictionary) {
  capi::Entries entries;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(dictionary, &position, &key, &value) != 0;) {
    // A value may be a path that is not UTF-8.
    const Object bytes(checked(PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape")));
    entries[to_text(key)] = to_path(bytes.get());
  }
  return entries;
}

}  // namespace

PyObject* model_handle(lissom_model* owned) { return make_handle<lissom_model_free>(owned); }

Options to_options(PyObject* dictionary) {
  Options options;
  for (const auto& [key, value] : to_entries(dictionary)) options.set(key, value);
  return options;
}

const char* to_path(PyObject* bytes) {
  char* path = nullptr;
  check_status(PyBytes_AsStringAndSize(bytes, &path, nullptr));
  return path;
}

namespace {

PyObject* list_devices(Arguments /*args*/) {
  const std::vector<lissom_device_info> all = devices();
  return make_tuple(all.size(), [&](size_t i) {
    return Py_BuildValue("sNsll", all[i].id, to_python(all[i].name), all[i].target,
                         all[i].processors, all[i].memory_bytes);
  });
}

template <auto open>
PyObject* open_file(Arguments args) {
  lissom_model* model = nullptr;
  const auto watch = watch_compile();
  call_unlocked(open, to_path(args[0]), to_options(args[1]).get(), &model);
  return make_handle<lissom_model_free>(model);
}

template <auto open>
PyObject* open_bytes(Arguments args) {
  char* bytes = nullptr;
  Py_ssize_t size = 0;
  check_status(PyBytes_AsStringAndSize(args[0], &bytes, &size));
  lissom_model* model = nullptr;
  const auto watch = watch_compile();
  call_unlocked(open, bytes, size, to_options(args[1]).get(), &model);
  return make_handle<lissom_model_free>(model);
}

PyObject* save(Arguments args) {
  call_unlocked(lissom_model_save, handle<lissom_model>(args[0]), to_path(args[1]));
  return none();
}

PyObject* to_bytes(Arguments args) {
  const auto* model = handle<lissom_model>(args[0]);
  const std::string bytes = unlocked([&] { return capi::save_to_bytes(model); });
  return PyBytes_FromStringAndSize(bytes.data(), std::ssize(bytes));
}

PyObject* from_bytes(Arguments args) {
  const char* start = checked(PyBytes_AsString(args[0]));
  const std::string_view bytes(start, PyBytes_Size(args[0]));
  const capi::Entries options = to_entries(args[1]);
  return model_handle(unlocked([&] { return capi::load_copy_of(bytes, options); }));
}

PyObject* shape_of(const lissom_port& port) {
  if (port.rank < 0) return none();
  return make_tuple(port.rank, [&](size_t axis) {
    if (port.shape[axis] >= 0) return PyLong_FromLong(port.shape[axis]);
    return std::strcmp(port.formulas[axis], "?") == 0 ? none() : to_python(port.formulas[axis]);
  });
}

template <auto count, auto describe>
PyObject* ports(Arguments args) {
  const auto* model = handle<lissom_model>(args[0]);
  return make_tuple(count(model), [&](size_t index) {
    lissom_port port{.struct_size = sizeof port};
    check(describe(model, index, &port));
    return Py_BuildValue("NlNNNNNN", to_python(port.name), pack(port.dtype), shape_of(port),
                         PyBool_FromLong(long{port.is_sequence}),
                         PyBool_FromLong(long{port.is_optional}),
                         PyBool_FromLong(long{port.has_default}),
                         PyBool_FromLong(long{port.is_any}), PyBool_FromLong(long{port.is_cache}));
  });
}

PyObject* metadata(Arguments args) {
  const auto* model = handle<lissom_model>(args[0]);
  return make_tuple(lissom_model_metadata_count(model), [&](size_t index) {
    const char* key = nullptr;
    const char* value = nullptr;
    check(lissom_model_metadata(model, index, &key, &value));
    return Py_BuildValue("NN", to_python(key), to_python(value));
  });
}

PyObject* place(Arguments args) {
  const auto* model = handle<lissom_model>(args[0]);
  const DLDevice device = lissom_model_device(model);
  const char* gpu = device.device_type == kDLCUDA ? "cuda" : "opencl";
  PyObject* name = device.device_type == kDLCPU
                       ? to_python("cpu")
                       : PyUnicode_FromFormat("%s:%d", gpu, device.device_id);
  return Py_BuildValue("NN", name, to_python(lissom_model_target(model)));
}

PyObject* create_context(Arguments args) {
  lissom_context* context = nullptr;
  call_unlocked(lissom_context_create, handle<lissom_model>(args[0]), &context);
  return make_handle<lissom_context_free>(context);
}

PyObject* run(Arguments args) {
  lissom_state* state = args[5] == Py_None ? nullptr : handle<lissom_state>(args[5]);
  return run_context(handle<lissom_context>(args[0]), args[1], args[2], args[3],
                     {to_pointer(args[4]), state, args[6] == Py_True, args[7]});
}

PyObject* statistics(Arguments args) {
  lissom_statistics counts{.struct_size = sizeof counts};
  check(lissom_context_statistics(handle<lissom_context>(args[0]), &counts));
  return Py_BuildValue("llll", counts.runs, counts.shapes_prepared, counts.graph_replays,
                       counts.library_calls);
}

int64_t to_integer(PyObject* number) {
  const int64_t value = PyLong_AsLong(number);
  if (PyErr_Occurred() != nullptr) throw Raised();
  return value;
}

PyObject* create_state(Arguments args) {
  lissom_state* state = nullptr;
  call_unlocked(lissom_state_create, handle<lissom_model>(args[0]), to_integer(args[1]), &state);
  return make_handle<lissom_state_free>(state);
}

PyObject* fork_state(Arguments args) {
  const bool has_rows = args[1] != Py_None;
  std::vector<int64_t> rows = has_rows ? read_list(args[1], to_integer) : std::vector<int64_t>();
  rows.reserve(1);  // So that even no rows have an address.
  lissom_state* fork = nullptr;
  call_unlocked(lissom_state_fork, handle<lissom_state>(args[0]), has_rows ? rows.data() : nullptr,
                rows.size(), &fork);
  return make_handle<lissom_state_free>(fork);
}

PyObject* truncate_state(Arguments args) {
  check(lissom_state_truncate(handle<lissom_state>(args[0]), to_integer(args[1])));
  return none();
}

PyObject* reset_state(Arguments args) {
  lissom_state_reset(handle<lissom_state>(args[0]));
  return none();
}

template <auto measure>
PyObject* state_size(Arguments args) {
  return PyLong_FromLong(measure(handle<lissom_state>(args[0])));
}

PyObject* synchronize(Arguments args) {
  call_unlocked(lissom_context_synchronize, handle<lissom_context>(args[0]));
  return none();
}

Object create_module() {
  static std::array functions = {
      define<list_devices, 0>("devices"),
      define<open_file<lissom_model_compile>, 2>("compile"),
      define<open_bytes<lissom_model_compile_bytes>, 2>("compile_bytes"),
      define<open_file<lissom_model_load>, 2>("load"),
      define<open_bytes<lissom_model_load_bytes>, 2>("load_bytes"),
      define<save, 2>("save"),
      define<to_bytes, 1>("to_bytes"),
      define<from_bytes, 2>("from_bytes"),
      define<ports<lissom_model_input_count, lissom_model_input>, 1>("inputs"),
      define<ports<lissom_model_output_count, lissom_model_output>, 1>("outputs"),
      define<metadata, 1>("metadata"),
      define<place, 1>("place"),
      define<create_context, 1>("create_context"),
      define<run, 8>("run"),
      define<statistics, 1>("statistics"),
      define<create_state, 2>("create_state"),
      define<fork_state, 2>("fork_state"),
      define<truncate_state, 2>("truncate_state"),
      define<reset_state, 1>("reset_state"),
      define<state_size<lissom_state_length>, 1>("state_length"),
      define<state_size<lissom_state_capacity>, 1>("state_capacity"),
      define<synchronize, 1>("synchronize"),
      define<from_array, 2>("from_array"),
      define<from_strings, 2>("from_strings"),
      define<to_strings, 1>("to_strings"),
      define<from_sequence, 1>("from_sequence"),
      define<from_capsule, 1>("from_capsule"),
      define<to_capsule, 3>("to_capsule"),
      PyMethodDef{},
  };
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, -1, functions.data()};
  Object module(checked(PyModule_Create(&definition)));
  error_type = checked(PyErr_NewExceptionWithDoc(
      "lissom.Error", "Something is wrong with a file, an option, an input or the machine.",
      PyExc_RuntimeError, nullptr));
  check_status(PyModule_AddObjectRef(module.get(), "Error", error_type));
  check_status(PyModule_AddStringConstant(module.get(), "version", lissom_version()));
  add_value_type(module.get());
  add_ir_functions(module.get());
  add_quantize_functions(module.get());
  return module;
}

}  // namespace
}  // namespace lissom::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(bugprone-reserved-identifier)
  try {
    return lissom::python::create_module().release();
  } catch (const lissom::python::Raised&) {
    return nullptr;
  }
}
