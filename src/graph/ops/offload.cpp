#include "graph/ops/offload.h"

#include "graph/graph.h"
#include "graph/ops/regions.h"
#include "graph/ops/rules.h"

namespace lissom::graph {

std::vector<Type> Offload::infer(TypeContext& cx) const {
  if (body.size() != 1) fail("an offload has one body");
  const Function& region = *body[0];
  expect_operands(cx, static_cast<int>(region.inputs.size()));
  size_t numbers = sizes.size();
  for (int i = 0; i < cx.operand_count(); ++i) {
    const Type& wanted = region.inputs[i].type();
    if (!wanted.is_plain() || !covers(wanted, cx.operand(i))) {
      fail("operand {} must be a plain {}, got {}", i, wanted, cx.operand(i));
    }
    numbers += wanted.shape.size();
  }
  for (const auto& node : region.nodes) {
    if (node->op.on_host()) fail("its body cannot have {}", spelling(node->op));
  }
  const size_t ports = region.inputs.size() + region.outputs.size() + sizes.size();
  if (names.size() != ports) fail("expected {} names, got {}", ports, names.size());
  const size_t spare = numbers == 0 ? min.size() : min.size() % numbers;
  if (spare != 0 || opt.size() != min.size() || max.size() != min.size()) {
    fail("min, opt and max must each have {} numbers for each profile", numbers);
  }
  if (built.dtype() != DType::U8) fail("what was built must be u8, got {}", built.dtype());
  if (stored != DType::F32 && !is_half(stored)) fail("f32 cannot be stored in {}", stored);
  return outer_types(region);
}

}  // namespace lissom::graph
