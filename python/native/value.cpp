#include "value.h"

#include <array>
#include <type_traits>

namespace lissom::python {
namespace {

struct ValueObject {
  PyObject base;
  Value value;
  std::shared_ptr<void> lender;  // Of borrowed elements.
};

PyObject* value_type = nullptr;

ValueObject& as_value(PyObject* object) { return *reinterpret_cast<ValueObject*>(object); }
const DLTensor& tensor_of(PyObject* object) { return as_value(object).value.tensor(); }

PyObject* wrap(Value value, std::shared_ptr<void> lender) {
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

// The bytes of a result on the host.
int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const DLTensor& tensor = tensor_of(self);
  if (as_value(self).lender || tensor.device.device_type != kDLCPU) {
    PyErr_SetString(PyExc_BufferError, "not a result on the host");
    return -1;
  }
  Py_ssize_t bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return PyBuffer_FillInfo(view, self, tensor.data, bytes, 0, flags);
}

struct BufferView : Py_buffer {
  BufferView(PyObject* object, int flags) : Py_buffer{} {
    check_status(PyObject_GetBuffer(object, this, flags));
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(this); }
};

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

}  // namespace

void add_value_type(PyObject* module) {
  static std::array<PyGetSetDef, 3> properties = {{{"shape", get_shape}, {"gpu", get_gpu}, {}}};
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

PyObject* wrap(Value value) { return wrap(std::move(value), nullptr); }

const lissom_value* unwrap(PyObject* object) {
  if (Py_TYPE(object) != reinterpret_cast<PyTypeObject*>(value_type)) {
    PyErr_SetString(PyExc_TypeError, "expected a Value");
    throw Raised();
  }
  return as_value(object).value.get();
}

PyObject* from_array(Arguments args) {
  static_assert(std::is_same_v<Py_ssize_t, int64_t>);
  const long type = PyLong_AsLong(args[1]);
  if (type < 0) throw Raised();
  const auto view = std::make_shared<BufferView>(args[0], PyBUF_C_CONTIGUOUS);
  const DLTensor tensor = {
      .data = view->buf,
      .device = {kDLCPU, 0},
      .ndim = view->ndim,
      .dtype = {static_cast<uint8_t>(type / 256), static_cast<uint8_t>(type % 256), 1},
      .shape = view->shape,
  };
  return wrap(Value(tensor), view);
}

PyObject* from_capsule(Arguments args) {
  const auto* managed = static_cast<DLManagedTensor*>(
      checked(PyCapsule_GetPointer(args[0], kCapsuleName<DLManagedTensor>)));
  return wrap(Value(managed->dl_tensor), Object(Py_NewRef(args[0])));
}

PyObject* from_exchange(Arguments args) {
  const auto* api = static_cast<const DLPackExchangeAPI*>(
      checked(PyCapsule_GetPointer(args[0], "dlpack_exchange_api")));
  if (api->header.version.major != DLPACK_MAJOR_VERSION) return none();
  DLManagedTensorVersioned* managed = nullptr;
  check_status(api->managed_tensor_from_py_object_no_sync(args[1], &managed));
  const std::shared_ptr<void> lender(managed, release<DLManagedTensorVersioned>);

  const DLDevice device = managed->dl_tensor.device;
  void* stream = nullptr;
  if (device.device_type == kDLCUDA) {
    check_status(api->current_work_stream(device.device_type, device.device_id, &stream));
    if (stream == nullptr) stream = LISSOM_DEFAULT_STREAM;
  }
  return Py_BuildValue("NN", wrap(Value(managed->dl_tensor), lender), PyLong_FromVoidPtr(stream));
}

PyObject* to_capsule(Arguments args) {
  DLManagedTensorVersioned* managed = nullptr;
  check(lissom_value_to_dlpack(unwrap(args[0]), to_pointer(args[1]), &managed));
  return args[2] == Py_True ? make_capsule(managed) : make_capsule(without_version(managed));
}

}  // namespace lissom::python
