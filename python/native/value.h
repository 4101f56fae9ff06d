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

PyObject* from_array(Arguments args);
PyObject* from_strings(Arguments args);
PyObject* to_strings(Arguments args);
PyObject* from_sequence(Arguments args);
PyObject* from_capsule(Arguments args);
PyObject* from_exchange(Arguments args);
PyObject* to_capsule(Arguments args);

}  // namespace lissom::python
