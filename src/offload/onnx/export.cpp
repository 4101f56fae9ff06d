#include "offload/onnx/export.h"

#include "offload/onnx/precision.h"
#include "offload/onnx/writer.h"
#include "onnx/write.h"

namespace lissom::offload {
namespace {

// TensorRT 10 parses it, and its convolutions and pools take bf16.
constexpr int64_t kOpset = 22;
constexpr int64_t kIrVersion = 10;

// An unknown size is named by its formula, so equal names promise equal sizes.
onnx::Input declaration(const Name& name, const graph::Type& type) {
  std::vector<onnx::Size> shape;
  shape.reserve(type.shape.size());
  for (const Dim& size : type.shape) {
    shape.push_back(size.is_constant() ? onnx::Size(size.value()) : onnx::Size(to_string(size)));
  }
  return {name, type.dtype, std::move(shape)};
}

}  // namespace

Exported export_onnx(const Region& region, const Settings& settings) {
  const graph::Function body = spell_out(region.body(), settings);
  Draft draft(region.op.names);
  SizeWriter sizes(draft, body);
  Writer writer(draft, sizes, body);
  for (const auto& node : body.nodes) writer.write(*node);
  std::vector<onnx::Input> outputs;
  for (const auto& [name, value] : body.outputs) {
    draft.output(writer.name_of(value), name);
    outputs.push_back(declaration(name, value.type()));
  }

  std::set<Name> needed;
  onnx::Model model{
      .opset = kOpset, .graph = std::move(draft).finish(needed), .ir_version = kIrVersion};
  for (const graph::Value input : body.inputs) {
    model.graph.inputs.push_back(declaration(writer.name_of(input), input.type()));
  }
  Exported exported;
  for (const auto& [symbol, name] : sizes.told) {
    if (!needed.contains(name)) continue;
    model.graph.inputs.push_back(declaration(name, {DType::I64, {1}}));
    exported.sizes.push_back(symbol);
    exported.size_names.push_back(name);
  }
  exported.bytes = share(onnx::encode_model(model, region.name, outputs));
  return exported;
}

}  // namespace lissom::offload
