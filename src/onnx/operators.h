// The ONNX operators that Lissom imports. Each is a function over the builder, and has no shape
// rule of its own.
#pragma once

#include <map>

#include "onnx/context.h"

namespace lissom::onnx {

// The operator sets whose meanings the functions follow.
inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 29;

// What a node makes: usually one value.
struct Results {
  Results(Value only) : values{only} {}                        // NOLINT(*-explicit-*)
  Results(std::vector<Value> all) : values(std::move(all)) {}  // NOLINT(*-explicit-*)
  std::vector<Value> values;
};

struct Operator {
  std::string_view name;  // As operator_name() gives it.
  Results (*import)(Context& cx);
  // Its inputs broadcast, and nothing depends on their ranks, which therefore need not be known.
  bool is_elementwise = false;
  std::string_view family;
};

// Gathered from the table at the end of each file under ops/.
const std::map<std::string_view, Operator>& all_operators();
// Null if it is not supported.
const Operator* find_operator(std::string_view name);

}  // namespace lissom::onnx
