// What the tests of graphs and of their import share.
#pragma once

#include <gmock/gmock.h>

#include "base/error.h"
#include "graph/graph.h"
#include "graph/ops/sources.h"

namespace lissom::graph_test {

inline auto FailsWith(const std::string& text) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(text));
}

inline Tensor tensor(DType dtype, Tensor::Sizes shape, const std::vector<double>& values) {
  Tensor result(dtype, std::move(shape));
  for (int64_t i = 0; i < result.count(); ++i) result.set_float(i, values.at(i));
  return result;
}

inline std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.get_float(i);
  return values;
}

// The conditions that are left for run time.
inline std::vector<std::string> checks_in(const graph::Function& function) {
  std::vector<std::string> conditions;
  for (const auto& node : function.nodes) {
    if (const auto* check = node->op.as<graph::Check>()) {
      conditions.push_back(to_string(check->condition));
    }
  }
  return conditions;
}

}  // namespace lissom::graph_test
