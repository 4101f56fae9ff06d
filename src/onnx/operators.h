// The ONNX operators that Lissom imports. Each is a function over the builder, and has no shape
// rule of its own.
#pragma once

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
  std::string_view name;
  Results (*import)(Context& cx);
};

// One table for each file under ops/.
std::vector<Operator> activation_operators();
std::vector<Operator> arithmetic_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> source_operators();
std::vector<Operator> window_operators();

// A standard operator by its name; null if it is not supported.
const Operator* find_operator(std::string_view name);

}  // namespace lissom::onnx
