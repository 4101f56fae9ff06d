#include "onnx/operators.h"

namespace lissom::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, Operator> all;
    for (const auto table : {activation_operators, arithmetic_operators, indexing_operators,
                             layer_operators, reduction_operators, resize_operators,
                             shape_operators, source_operators, window_operators}) {
      for (const Operator& entry : table()) all.emplace(entry.name, entry);
    }
    return all;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? nullptr : &found->second;
}

}  // namespace lissom::onnx
