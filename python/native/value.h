// _native.Value: a lissom_value, and what keeps its elements alive. _native.pyi has the signatures.
#pragma once

#include "support.h"

namespace lissom::python {

void add_value_type(PyObject* module);

// An absent value is None, and a sequence a tuple.
PyObject* wrap(Value value);
// The same for a value that stays another's, and must not be looked at once it is gone.
PyObject* lend(const lissom_value* value);
const lissom_value* unwrap(PyObject* object);

// An element type as one number.
inline long pack(DLDataType type) { return type.code * 256L + type.bits; }

// An array's elements, for as long as this lives.
struct BufferView : Py_buffer {
  BufferView(PyObject* object, int flags) : Py_buffer{} {
    check_status(PyObject_GetBuffer(object, this, flags));
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(this); }

  DLTensor as_tensor(long packed_type) const {
    static_assert(std::is_same_v<Py_ssize_t, int64_t>);
    return {
        .data = buf,
        .device = {kDLCPU, 0},
        .ndim = ndim,
        .dtype = {static_cast<uint8_t>(packed_type / 256), static_cast<uint8_t>(packed_type % 256),
                  1},
        .shape = shape,
    };
  }
};

PyObject* from_array(Arguments args);
PyObject* from_strings(Arguments args);
PyObject* to_strings(Arguments args);
PyObject* from_sequence(Arguments args);
PyObject* from_capsule(Arguments args);

PyObject* to_capsule(Arguments args);

}  // namespace lissom::python
