// A run, from Python's dictionary of inputs to its dictionary of outputs.
#pragma once

#include "support.h"

namespace lissom::python {

// As lissom_run_args has them.
struct RunSettings {
  void* stream = nullptr;
  lissom_state* state = nullptr;
  bool last_token_only = false;
  PyObject* should_stop = Py_None;
};

// `converter` is a lissom._tensors.Converter, and `out` a dictionary of all the buffers, or None.
PyObject* run_context(lissom_context* context, PyObject* converter, PyObject* inputs, PyObject* out,
                      const RunSettings& settings);

}  // namespace lissom::python
