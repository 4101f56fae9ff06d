// Finds the inputs and outputs through which a decoder passes its keys and values.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace lissom::passes {

struct CachePorts {
  std::string past;     // An input.
  std::string present;  // An output; empty for a cache of cross-attention that only goes in.
  std::optional<int64_t> axis;  // Along which it grows, if it does.
};

// By their names alone, and so without axes. A model that is no decoder has none.
std::vector<CachePorts> pair_caches(const graph::Function& function);

// With their axes. Throws an Error that names an output which is neither its input nor that with
// rows appended.
std::vector<CachePorts> find_caches(const graph::Function& function);

const std::string& label_of(graph::Value input);
// Null if there is none of that name.
graph::Value input_named(const graph::Function& function, std::string_view name);
graph::Value output_named(const graph::Function& function, std::string_view name);

// What a cache's output has more than its input.
graph::Value appended_rows(graph::Value present);

}  // namespace lissom::passes
