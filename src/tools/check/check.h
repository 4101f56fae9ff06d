// Holds a compiled model against an unoptimised run, or against saved outputs.
#pragma once

#include "graph/graph.h"
#include "passes/fuse/options.h"
#include "tools/tools.h"

namespace lissom::tools {

// How the model under test is compiled and loaded.
struct Subject {
  driver::Options options;
  runtime::LoadOptions load_options;
  // Changes the module after fusion. Tests plant faults with it.
  std::function<void(graph::Module&)> tamper;

  runtime::Model load(graph::Module fused) const;
  runtime::Model load_unoptimised(graph::Module module, const NamedValues& inputs,
                                  const passes::Watcher& watcher = {}) const;
};

// Of a module as it was read.
CheckReport check(const graph::Module& module, const Subject& subject, const CheckRequest& request);
// Of a compiled model, which can only be held against saved outputs, and has no nodes to name.
CheckReport check(const runtime::Model& model, const CheckRequest& request);

}  // namespace lissom::tools
