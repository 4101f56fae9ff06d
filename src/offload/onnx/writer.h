// Writes each primitive as ONNX operators. It writes all, and the draft drops what a larger form
// has made needless.
#pragma once

#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/views.h"
#include "offload/onnx/draft.h"
#include "offload/onnx/sizes.h"
#include "passes/match.h"

namespace lissom::offload {

class Writer {
 public:
  Writer(Draft& draft, SizeWriter& sizes, const graph::Function& region);

  void write(const graph::Node& node);
  const Name& name_of(graph::Value value) const { return names_.at(value); }

 private:
  using Node = graph::Node;
  using Value = graph::Value;

  Name translate(const Node& node);
  std::vector<Name> operands_of(const Node& node) const;

  // In elementwise.cpp.
  Name write_map(const Node& node, kernel::Function function);
  std::vector<Name> unrepeated_operands(const Node& node) const;
  Name apply(kernel::Function function, DType dtype, const std::vector<Name>& in);
  Name mend_near_zero(const Name& plain, const Name& x, DType dtype, double square, double cube);
  Name write_cast(const Node& node);
  Name write_quantization(const Node& node, const char* op_type);

  // In layers.cpp. The first two give "" for a node that does not end such a form.
  Name write_softmax(const Node& node);
  Name write_biased_conv(const Node& node);
  Name write_conv(const Node& node, const Name& bias);
  Name write_pool(const Node& node, const graph::Pool& pool);
  Name write_reduce(const Node& node, const graph::Reduce& reduce);
  Name pad_for(const graph::Window& window, const Shape& limits, Value x, double fill,
               onnx::Attributes& attributes);

  // In writer.cpp.
  Name reshape(const Name& x, const Shape& shape);
  Name pad(const Name& x, Shape before, const Shape& after, const Name& fill);
  Name write_broadcast(const Node& node);
  Name write_slice(const Node& node, const graph::Slice& slice);
  Name write_gather(const Node& node, int64_t axis);

  Draft& out_;
  SizeWriter& sizes_;
  passes::Uses uses_;
  std::unordered_map<Value, Name> names_;
};

}  // namespace lissom::offload
