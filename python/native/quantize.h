// The function behind lissom.quantize. _native.pyi has the signatures.
#pragma once

#include "support.h"

namespace lissom::python {

void add_quantize_functions(PyObject* module);

}  // namespace lissom::python
