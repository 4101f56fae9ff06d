// Compiles a decoder's entries, which run with a state, into the program of its plain calls.
#pragma once

#include "driver/compile.h"
#include "passes/decoder/caches.h"

namespace lissom::driver {

// The module of the entry that the options name. `read` imports the model for runs with or without
// a past.
graph::Module read_entry(const std::function<graph::Module(bool has_past)>& read,
                         const Options& options);

// `caches` are the plain module's. If there can be no entries, the program says why.
void add_entries(runtime::Program& program, const std::vector<passes::CachePorts>& caches,
                 const Source& source, const Options& options);

}  // namespace lissom::driver
