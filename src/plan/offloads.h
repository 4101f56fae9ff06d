// An offloaded region is planned as the library's call, followed by the calls that it replaces.
#pragma once

#include "graph/graph.h"
#include "graph/ops/offload.h"
#include "runtime/program.h"

namespace lissom::plan {

// Its operands are the region's inputs, and then the allocs of its outputs.
struct LibraryCall {
  static constexpr std::string_view name = "library_call";
  runtime::Offload offload;
  Shape sizes;
  int replaces = 0;
  static std::vector<graph::Type> infer(graph::TypeContext& /*cx*/) { return {}; }
};

// What a program keeps of it.
runtime::Offload describe(const graph::Offload& offload);

// In a scheduled module, puts a LibraryCall and its body in the place of each offload.
void inline_offloads(graph::Module& module);

// The position in the program. All plans share one.
int number_of(const runtime::Offload& offload, runtime::Program& program);

}  // namespace lissom::plan
