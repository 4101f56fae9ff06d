// Dense NumPy arrays, and tensors that have DLPack's table of functions, are taken here, because a
// call of a Python function costs more than a small model does. All else goes to the converter.
#include "run.h"

#include <chrono>
#include <list>
#include <optional>

#include "value.h"

namespace lissom::python {
namespace {

PyObject* intern(const char* text) { return checked(PyUnicode_InternFromString(text)); }

// They last as long as the process.
struct Names {
  PyObject* dtype = intern("dtype");
  PyObject* exchange = intern("__dlpack_c_exchange_api__");
  PyObject* ndarray = intern("ndarray");
  PyObject* plain_inputs = intern("plain_inputs");
  PyObject* outputs = intern("outputs");
  PyObject* to_input = intern("to_input");
  PyObject* to_buffer = intern("to_buffer");
  PyObject* from_result = intern("from_result");
};

const Names& names() {
  static const Names made;
  return made;
}

Object attribute(PyObject* object, PyObject* name) {
  return Object(checked(PyObject_GetAttr(object, name)));
}

PyObject* item(PyObject* tuple, Py_ssize_t position) {
  return checked(PyTuple_GetItem(tuple, position));
}

// Null, with no exception set, if the type has none that we can use.
const DLPackExchangeAPI* exchange_of(PyObject* given) {
  const Object capsule(
      PyObject_GetAttr(reinterpret_cast<PyObject*>(Py_TYPE(given)), names().exchange));
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
  PyErr_Clear();
  const bool is_usable = api != nullptr && api->header.version.major == DLPACK_MAJOR_VERSION &&
                         api->dltensor_from_py_object_no_sync != nullptr;
  return is_usable ? api : nullptr;
}

// Asks a Python function. Taking the interpreter's lock may mean a wait, so it does that seldom.
struct Poll {
  using Clock = std::chrono::steady_clock;

  // An exception stops the run too, and stays set.
  static bool should_stop(void* data) {
    Poll& poll = *static_cast<Poll*>(data);
    if (Clock::now() < poll.next) return false;
    const PyGILState_STATE state = PyGILState_Ensure();
    Object answer(PyErr_CheckSignals() < 0 ? nullptr : PyObject_CallNoArgs(poll.function));
    const bool stops = !answer || PyObject_IsTrue(answer.get()) != 0;
    answer.reset();
    PyGILState_Release(state);
    poll.next = Clock::now() + std::chrono::milliseconds(50);
    return stops;
  }

  PyObject* function;
  Clock::time_point next;
};

class Run {
 public:
  Run(PyObject* converter, const RunSettings& settings)
      : converter_(converter),
        ndarray_(attribute(converter, names().ndarray)),
        outputs_(attribute(converter, names().outputs)),
        settings_(settings),
        stream_(settings.stream) {}

  void take_inputs(PyObject* inputs) {
    const Object plain = attribute(converter_, names().plain_inputs);
    PyObject* name = nullptr;
    PyObject* given = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(inputs, &position, &name, &given) != 0;) {
      names_.push_back(to_text(keep(Py_NewRef(name))));
      const lissom_value* value = borrow(given, PyDict_GetItem(plain.get(), name), 0);
      inputs_.push_back(value != nullptr ? value : convert(names().to_input, name, given));
    }
  }

  PyObject* into_buffers(lissom_context* context, PyObject* out) {
    Object results(checked(PyDict_New()));
    std::vector<const lissom_value*> buffers;
    for (Py_ssize_t i = 0; i < PyTuple_Size(outputs_.get()); ++i) {
      const auto [name, type] = output(i);
      const Object given(checked(PyObject_GetItem(out, name)));
      const lissom_value* value = borrow(given.get(), type, PyBUF_WRITABLE);
      buffers.push_back(value != nullptr ? value : convert(names().to_buffer, name, given.get()));
      check_status(PyDict_SetItem(results.get(), name, given.get()));
    }
    call(context, buffers.data(), nullptr);
    return results.release();
  }

  PyObject* into_new_values(lissom_context* context) {
    std::vector<lissom_value*> made(PyTuple_Size(outputs_.get()));
    call(context, nullptr, made.data());
    std::vector<Value> values(made.begin(), made.end());
    Object results(checked(PyDict_New()));
    for (Py_ssize_t i = 0; i < std::ssize(values); ++i) {
      const Object result(checked(give(std::move(values[i]), i)));
      check_status(PyDict_SetItem(results.get(), output(i).name, result.get()));
    }
    return results.release();
  }

 private:
  struct Output {
    PyObject* name;
    PyObject* type;  // NumPy's type and its number; null unless it is a tensor of numbers.
  };

  Output output(Py_ssize_t position) const {
    PyObject* pair = item(outputs_.get(), position);
    PyObject* type = item(pair, 1);
    return {item(pair, 0), type == Py_None ? nullptr : type};
  }

  // Other threads run during the call, and may empty the caller's dictionaries.
  PyObject* keep(PyObject* owned) { return kept_.emplace_back(checked(owned)).get(); }

  // Null if it is for the converter to convert, or to refuse.
  const lissom_value* borrow(PyObject* given, PyObject* type, int flags) {
    keep(Py_NewRef(given));
    if (type == nullptr) return nullptr;
    const bool is_array = reinterpret_cast<PyObject*>(Py_TYPE(given)) == ndarray_.get();
    const std::optional<DLTensor> tensor =
        is_array ? describe_array(given, type, flags) : describe_tensor(given);
    if (tensor) return borrowed_.emplace_back(*tensor).get();
    PyErr_Clear();
    return nullptr;
  }

  std::optional<DLTensor> describe_array(PyObject* array, PyObject* type, int flags) {
    if (attribute(array, names().dtype).get() != item(type, 0)) return std::nullopt;
    try {
      const BufferView& view = views_.emplace_back(array, PyBUF_C_CONTIGUOUS | flags);
      return view.as_tensor(PyLong_AsLong(item(type, 1)));
    } catch (const Raised&) {
      return std::nullopt;
    }
  }

  // The table orders no streams, so it serves only if the framework is using that of the run.
  std::optional<DLTensor> describe_tensor(PyObject* given) {
    const DLPackExchangeAPI* api = exchange_of(given);
    DLTensor tensor{.device = {kDLCPU, 0}};
    if (api == nullptr || api->dltensor_from_py_object_no_sync(given, &tensor) != 0 ||
        tensor.dtype.bits < 8) {
      return std::nullopt;
    }
    if (tensor.device.device_type == kDLCPU) return tensor;
    void* theirs = nullptr;
    if (tensor.device.device_type != kDLCUDA ||
        api->current_work_stream(kDLCUDA, tensor.device.device_id, &theirs) != 0) {
      return std::nullopt;
    }
    if (theirs == nullptr) theirs = LISSOM_DEFAULT_STREAM;
    if (stream_ == nullptr) stream_ = theirs;
    return stream_ == theirs ? std::optional(tensor) : std::nullopt;
  }

  const lissom_value* convert(PyObject* method, PyObject* name, PyObject* given) {
    PyObject* stream = keep(PyLong_FromVoidPtr(stream_));
    PyObject* pair =
        keep(PyObject_CallMethodObjArgs(converter_, method, name, given, stream, nullptr));
    stream_ = to_pointer(item(pair, 1));
    return unwrap(item(pair, 0));
  }

  void call(lissom_context* context, const lissom_value* const* buffers, lissom_value** results) {
    Poll poll{settings_.should_stop};
    const lissom_run_args request = {
        .struct_size = sizeof request,
        .input_count = inputs_.size(),
        .input_names = names_.data(),
        .inputs = inputs_.data(),
        .output_buffers = buffers,
        .stream = stream_,
        .state = settings_.state,
        .last_token_only = settings_.last_token_only,
        .should_stop = poll.function == Py_None ? nullptr : Poll::should_stop,
        .should_stop_data = &poll,
    };
    call_unlocked(lissom_context_run, context, &request, results);
  }

  PyObject* give(Value value, Py_ssize_t position) const {
    const auto [name, type] = output(position);
    const DLTensor* tensor = lissom_value_tensor(value.get());
    const Object wrapped(wrap(std::move(value)));
    if (type == nullptr || tensor == nullptr || tensor->device.device_type != kDLCPU) {
      return PyObject_CallMethodObjArgs(converter_, names().from_result, name, wrapped.get(),
                                        nullptr);
    }
    const Object shape(make_tuple(
        tensor->ndim, [&](size_t axis) { return PyLong_FromLong(tensor->shape[axis]); }));
    return PyObject_CallFunctionObjArgs(ndarray_.get(), shape.get(), item(type, 0), wrapped.get(),
                                        nullptr);
  }

  PyObject* converter_;
  Object ndarray_;
  Object outputs_;
  RunSettings settings_;
  void* stream_;
  std::vector<Object> kept_;
  std::list<BufferView> views_;
  std::vector<Value> borrowed_;
  std::vector<const char*> names_;
  std::vector<const lissom_value*> inputs_;
};

}  // namespace

PyObject* run_context(lissom_context* context, PyObject* converter, PyObject* inputs, PyObject* out,
                      const RunSettings& settings) {
  Run run(converter, settings);
  run.take_inputs(inputs);
  return out == Py_None ? run.into_new_values(context) : run.into_buffers(context, out);
}

}  // namespace lissom::python
