// Lets a GPU's stream wait for a context.
#pragma once

#include <functional>

namespace lissom::runtime {

// Makes later work on the stream wait for the runs that the context has queued by then. It may
// outlive the context, and the streams of those runs.
using Completion = std::function<void(void* stream)>;

}  // namespace lissom::runtime
