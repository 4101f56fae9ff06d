#include "value.h"

#include <array>
#include <numeric>
#include <type_traits>

namespace lissom::python {
namespace {

struct ValueObject {
  PyObject base;
  std::shared_ptr<const lissom_value> value;
  std::shared_ptr<void> lender;  // Of borrowed elements.
};

PyObject* value_type = nullptr;

ValueObject& as_value(PyObject* object) { return *reinterpret_cast<ValueObject*>(object); }

const DLTensor& tensor_of(PyObject* object) {
  static constexpr DLTensor kOfSequence{.device = {kDLCPU, 0}};
  const DLTensor* tensor = lissom_value_tensor(as_value(object).value.get());
  return tensor != nullptr ? *tensor : kOfSequence;
}

int64_t count_of(const DLTensor& tensor) {
  return std::accumulate(tensor.shape, tensor.shape + tensor.ndim, int64_t{1}, std::multiplies());
}

std::shared_ptr<const lissom_value> share(Value value) {
  const auto owner = std::make_shared<Value>(std::move(value));
  return {owner, owner->get()};
}

PyObject* wrap(std::shared_ptr<const lissom_value> value, std::shared_ptr<void> lender) {
  PyObject* object = checked(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(value_type), 0));
  std::construct_at(&as_value(object).value, std::move(value));
  std::construct_at(&as_value(object).lender, std::move(lender));
  return object;
}

void deallocate(PyObject* object) {
  std::destroy_at(&as_value(object).value);
  std::destroy_at(&as_value(object).lender);
  PyObject_Free(object);
  Py_DecRef(value_type);
}

PyObject* get_shape(PyObject* self, void* /*closure*/) {
  const DLTensor& tensor = tensor_of(self);
  try {
    return make_tuple(tensor.ndim, [&](size_t i) { return PyLong_FromLong(tensor.shape[i]); });
  } catch (const Raised&) {
    return nullptr;
  }
}

PyObject* get_gpu(PyObject* self, void* /*closure*/) {
  const DLDevice device = tensor_of(self).device;
  return device.device_type == kDLCUDA ? PyLong_FromLong(device.device_id) : none();
}

PyObject* get_element_type(PyObject* self, void* /*closure*/) {
  return PyLong_FromLong(pack(tensor_of(self).dtype));
}

// The bytes of a result on the host.
int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const DLTensor& tensor = tensor_of(self);
  if (as_value(self).lender || tensor.device.device_type != kDLCPU) {
    PyErr_SetString(PyExc_BufferError, "not a result on the host");
    return -1;
  }
  const Py_ssize_t bytes = (tensor.dtype.bits + 7) / 8 * count_of(tensor);
  return PyBuffer_FillInfo(view, self, tensor.data, bytes, 0, flags);
}

template <class Managed>
void release(Managed* managed) {
  if (managed->deleter != nullptr) managed->deleter(managed);
}

template <class Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <class Managed>
PyObject* make_capsule(Managed* managed) {
  // A consumer renames the capsule when it takes the tensor over.
  const auto destroy = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return;
    release(static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>)));
  };
  Handle<Managed, release<Managed>> owned(managed);
  PyObject* capsule = checked(PyCapsule_New(managed, kCapsuleName<Managed>, destroy));
  std::ignore = owned.release();
  return capsule;
}

DLManagedTensor* without_version(DLManagedTensorVersioned* managed) {
  return new DLManagedTensor{managed->dl_tensor, managed, [](DLManagedTensor* self) {
                               release(static_cast<DLManagedTensorVersioned*>(self->manager_ctx));
                               delete self;
                             }};
}

PyObject* wrap_result(const std::shared_ptr<const lissom_value>& whole) {
  if (whole == nullptr) return none();
  if (!lissom_value_is_sequence(whole.get())) return wrap(whole, nullptr);
  return make_tuple(lissom_value_item_count(whole.get()), [&](size_t i) {
    return wrap({whole, lissom_value_item(whole.get(), i)}, nullptr);
  });
}

}  // namespace

void add_value_type(PyObject* module) {
  static std::array<PyGetSetDef, 4> properties = {
      {{"shape", get_shape}, {"element_type", get_element_type}, {"gpu", get_gpu}, {}}};
  std::array<PyType_Slot, 4> slots = {{
      {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
      {Py_tp_getset, properties.data()},
      {Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
      {},
  }};
  PyType_Spec spec = {"lissom._native.Value", sizeof(ValueObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  value_type = checked(PyType_FromSpec(&spec));
  check_status(PyModule_AddObjectRef(module, "Value", value_type));
}

PyObject* wrap(Value value) { return wrap_result(share(std::move(value))); }

PyObject* lend(const lissom_value* value) { return wrap_result({std::shared_ptr<void>(), value}); }

const lissom_value* unwrap(PyObject* object) {
  if (object == Py_None) return nullptr;
  if (Py_TYPE(object) != reinterpret_cast<PyTypeObject*>(value_type)) {
    PyErr_SetString(PyExc_TypeError, "expected a Value");
    throw Raised();
  }
  return as_value(object).value.get();
}

PyObject* from_array(Arguments args) {
  const long type = PyLong_AsLong(args[1]);
  if (type < 0) throw Raised();
  const auto view = std::make_shared<BufferView>(args[0], PyBUF_C_CONTIGUOUS);
  return wrap(share(Value(view->as_tensor(type))), view);
}

PyObject* from_strings(Arguments args) {
  struct Lender {
    Object texts;
    std::vector<lissom_string> elements;
  };
  const auto lender = std::make_shared<Lender>();
  lender->texts.reset(checked(PyList_AsTuple(args[0])));
  lender->elements = read_list(args[0], [](PyObject* bytes) {
    const char* data = checked(PyBytes_AsString(bytes));
    return lissom_string{data, static_cast<size_t>(PyBytes_Size(bytes))};
  });
  std::vector<int64_t> shape = read_list(args[1], PyLong_AsLong);
  const DLTensor tensor = {
      .data = lender->elements.data(),
      .device = {kDLCPU, 0},
      .ndim = static_cast<int32_t>(shape.size()),
      .dtype = {kDLOpaqueHandle, LISSOM_STRING_BITS, 1},
      .shape = shape.data(),
  };
  Value value(tensor);
  if (count_of(tensor) != std::ssize(lender->elements)) throw Failure("the shape does not fit");
  return wrap(share(std::move(value)), lender);
}

PyObject* to_strings(Arguments args) {
  const DLTensor* tensor = lissom_value_tensor(unwrap(args[0]));
  if (tensor == nullptr || tensor->dtype.code != kDLOpaqueHandle) throw Failure("expected strings");
  const auto* texts = static_cast<const lissom_string*>(tensor->data);
  return make_tuple(count_of(*tensor), [&](size_t i) {
    return PyUnicode_DecodeUTF8(texts[i].data, static_cast<Py_ssize_t>(texts[i].size),
                                "surrogateescape");
  });
}

PyObject* from_sequence(Arguments args) {
  return wrap(share(Value::sequence(read_list(args[0], unwrap))),
              Object(checked(PyList_AsTuple(args[0]))));
}

PyObject* from_capsule(Arguments args) {
  const auto* managed = static_cast<DLManagedTensor*>(
      checked(PyCapsule_GetPointer(args[0], kCapsuleName<DLManagedTensor>)));
  // Only a tensor that has a version can say that its narrow elements are not packed.
  if (managed->dl_tensor.dtype.bits < 8) {
    throw Failure("its elements are packed, but each must have a byte to itself");
  }
  return wrap(share(Value(managed->dl_tensor)), Object(Py_NewRef(args[0])));
}

PyObject* to_capsule(Arguments args) {
  const lissom_value* value = unwrap(args[0]);
  if (value != nullptr && args[2] != Py_True && tensor_of(args[0]).dtype.bits < 8) {
    return PyErr_Format(PyExc_BufferError, "only DLPack 1 can say that elements are padded");
  }
  DLManagedTensorVersioned* managed = nullptr;
  check(lissom_value_to_dlpack(value, to_pointer(args[1]), &managed));
  return args[2] == Py_True ? make_capsule(managed) : make_capsule(without_version(managed));
}

}  // namespace lissom::python
