// Storage and kernels for the primitives of graph/ops/routines.h. Each gives the result's storage.
#pragma once

#include "graph/ops/routines.h"
#include "schedule/routines/launch.h"

namespace lissom::schedule::routines {

Value scan(const Site& site, const graph::Scan& op, Value x);
Value sort(const Site& site, const graph::Sort& op, Value x);
Value scatter(const Site& site, const graph::Scatter& op, Value x, Value places, Value updates);

// From `start` on, both arrays have room for each line in turn. That begins with the line's first
// elements in order, and with their i32 indices.
struct Sorted {
  Value keys;
  Value indices;
  Dim start;
};
Sorted sort_lines(const Site& site, Value x, const Lines& lines, const Dim& count,
                  bool is_descending);

}  // namespace lissom::schedule::routines
