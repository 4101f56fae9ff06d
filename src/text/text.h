// The .lir language: one text form for both levels of the IR, at every stage.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace lissom::text {

// For reading: the elements of large constants are left out, so it may not parse back.
std::string print(const graph::Module& module);
// Kernels that differ in anything print differently.
std::string print(const kernel::Kernel& kernel);

// Errors name `source`, the line and the column.
graph::Module parse(std::string_view text, std::string_view source = "<text>");

// Large constants go to, and come from, a file beside the text.
void save(const graph::Module& module, const std::string& path);
graph::Module load(const std::string& path);
// Of a file that needs no main function: all its graphs are the module's `functions`.
graph::Module load_library(const std::string& path);

}  // namespace lissom::text
