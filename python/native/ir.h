// The functions behind lissom.ir and lissom.register_function. _native.pyi has the signatures.
#pragma once

#include "support.h"

namespace lissom::python {

// Defined with the other handles, in module.cpp.
Options to_options(PyObject* dictionary);
const char* to_path(PyObject* bytes);
PyObject* model_handle(lissom_model* owned);

void add_ir_functions(PyObject* module);
PyObject* register_function(Arguments args);

}  // namespace lissom::python
