// cuBLASLt takes each matmul of floats with its epilogue, at any shapes. There is nothing to build
// but a description, so compiling needs no cuBLASLt.
#include "offload/backend.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/contractions.h"
#include "offload/cublas/pattern.h"
#include "offload/weights.h"
#include "passes/linear.h"
#include "runtime/alignment.h"

namespace lissom::offload {
namespace {

using graph::Node;
using graph::Value;
using runtime::libraries::Product;

// What NVIDIA advises for Hopper, and more than other GPUs use.
constexpr int64_t kUsualWorkspace = 32 << 20;

bool is_constant(Value value) {
  return passes::constant_of(passes::before_broadcast(value)) != nullptr;
}

// Whether it is made from constants in each run, as quantised weights are.
bool is_unpacked(Value value) {
  while (value.node->op.is_view()) value = value.operand(0);
  const std::vector<Value>& operands = value.node->operands;
  return !operands.empty() && passes::constant_of(operands[0]) != nullptr &&
         !is_float(operands[0].dtype());
}

std::string refusal_of(const Node& node) {
  if (node.op.as<graph::MatMul>() == nullptr) return "it is no matmul, nor in the epilogue of one";
  const Value left = node.operands[0];
  const Value right = node.operands[1];
  if (left.dtype() != DType::F32 && !is_half(left.dtype())) {
    return str("cuBLASLt is given no products of {}", left.dtype());
  }
  if (is_unpacked(right)) return "its weights are quantised";
  if (is_constant(left)) return "its first factor is a constant";
  if (is_constant(right) && (right.rank() > 2 || passes::constant_of(right) == nullptr)) {
    return "its weights are not one matrix";
  }
  return left.shape().back() == 0 || node.results[0].count() == 0 ? "it is empty" : "";
}

const Node& matmul_in(const graph::Function& body) {
  return **std::ranges::find(body.nodes, graph::MatMul::name,
                             [](const auto& node) { return node->op.name(); });
}

int8_t position_among_inputs(Value value) { return static_cast<int8_t>(value.node->position); }

void append(std::string& bytes, const Tensor& tensor, DType dtype) {
  const Tensor stored = converted(tensor, dtype);
  bytes.append(reinterpret_cast<const char*>(stored.data()), stored.bytes());
}

class Cublas final : public Backend {
 public:
  explicit Cublas(const Settings& settings) : settings_(settings) {}

  Claim claim(const Node& node, const passes::Uses& uses,
              const graph::Function& function) const override {
    if (std::string refusal = refusal_of(node); !refusal.empty()) return {{}, std::move(refusal)};
    return {cublas::match_pattern(node, uses, function).nodes};
  }

  bool joins_claims() const override { return false; }

  void describe(Region& region) const override {
    if (!is_pinned(region)) region.op.stored = settings_.precision;
  }

  void open() override {
    if (settings_.build.target.device == DeviceKind::Cuda) return;
    fail(
        "offload: cublas runs on NVIDIA GPUs, so it needs the device cuda or a target such as "
        "sm_90");
  }

  SharedBytes build(const Region& region) override {
    const graph::Function& body = region.body();
    const Node& matmul = matmul_in(body);
    const cublas::Pattern pattern = cublas::match_pattern(matmul, passes::Uses(body), body);
    ensure(pattern.nodes.back() == body.outputs[0].value.node, "a region is not one pattern");
    const int64_t workspace = settings_.build.workspace_bytes;
    Product product{.workspace_bytes = workspace > 0 ? workspace : kUsualWorkspace,
                    .left = position_among_inputs(matmul.operands[0]),
                    .dtype = region.op.stored_type(matmul.results[0].dtype),
                    .activation = pattern.activation};
    product.allows_tf32 =
        settings_.build.allows_tf32 && product.dtype == DType::F32 && !is_pinned(region);
    if (pattern.residual) product.residual = position_among_inputs(pattern.residual);

    std::string bytes(sizeof product, '\0');
    if (const Tensor* weights = passes::constant_of(matmul.operands[1])) {
      append(bytes, passes::transposed(*weights), product.dtype);
    } else {
      product.right = position_among_inputs(matmul.operands[1]);
    }
    if (pattern.bias != nullptr) {
      product.has_bias = true;
      product.bias_offset = runtime::padded(static_cast<int64_t>(bytes.size() - sizeof product));
      bytes.resize(sizeof product + product.bias_offset);
      append(bytes, *pattern.bias, product.dtype);
    }
    bytes.replace(0, sizeof product, reinterpret_cast<const char*>(&product), sizeof product);
    return share(std::move(bytes));
  }

 private:
  bool is_pinned(const Region& region) const {
    return std::ranges::any_of(region.body().nodes,
                               [&](const auto& node) { return settings_.keeps_fp32(*node); });
  }

  const Settings& settings_;
};

}  // namespace

std::unique_ptr<Backend> make_cublas(const Settings& settings) {
  return std::make_unique<Cublas>(settings);
}

}  // namespace lissom::offload
