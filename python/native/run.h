// A run, from Python's dictionary of inputs to its dictionary of outputs.
#pragma once

#include "support.h"

namespace lissom::python {

// `converter` is a lissom._tensors.Converter, and `out` a dictionary of all the buffers, or None.
PyObject* run_context(lissom_context* context, PyObject* converter, PyObject* inputs, PyObject* out,
                      void* stream);

}  // namespace lissom::python
