#pragma once

#include <map>
#include <string>

#include "graph/builder.h"
#include "graph/ops/storage.h"

namespace lissom::schedule {

// By kernel, in regions too.
inline std::map<std::string, int> count_calls(const graph::Function& function) {
  std::map<std::string, int> calls;
  graph::for_each_node(function, [&](const graph::Node& node) {
    if (const auto* call = node.op.as<graph::Call>()) ++calls[call->kernel];
  });
  return calls;
}

}  // namespace lissom::schedule
