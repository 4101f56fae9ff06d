// The PTX of the intrinsics in kernel/tcgen05.cpp that are more than a pattern. It follows NVIDIA's
// PTX manual, and assembles; no GPU has run it.
#include <bit>

#include "emit/cuda/writer.h"

namespace lissom::emit::cuda {
namespace {

// As wgmma's, and with the version 1 at bit 46.
std::string describe(Writer& writer, Assembly& code, const kernel::Expr& matrix, char name) {
  const auto swizzle = static_cast<uint32_t>(matrix->buffer->swizzle);
  const uint32_t mode = 8 - std::countr_zero(swizzle);
  return str("bfe.u32 low, {}, 4, 14; or.b32 low, low, 0x10000; mov.b64 {}, {{low, {}}}; ",
             writer.address(code, matrix), std::string(1, name),
             mode << 30 | 1U << 14 | swizzle / 2);
}

}  // namespace

source::Value tcgen05_mma(Writer& writer, const kernel::ExprNode& call) {
  constexpr uint32_t kRows = 128;
  const uint32_t factors = call.operands[1]->buffer->dtype == DType::BF16 ? 1 : 0;
  const auto columns = static_cast<uint32_t>(call.picks[0]);
  // The sums' type (f32), each factor's, and the shape.
  const uint32_t instruction =
      1U << 4 | factors << 7 | factors << 10 | columns / 8 << 17 | kRows / 16 << 24;
  Assembly code(writer.text());
  const std::string sums = code.inputs(writer.value(call.operands[0]));
  const std::string a = describe(writer, code, call.operands[1], 'a');
  const std::string b = describe(writer, code, call.operands[2], 'b');
  const std::string adds = code.inputs(writer.value(call.operands[3]));
  code.write(
      str("{{.reg .b32 low; .reg .b64 a, b; .reg .pred p; {}{}setp.ne.u32 p, {}, 0; "
          "tcgen05.mma.cta_group::1.kind::f16 [{}], a, b, {}, p;}}",
          a, b, adds, sums, instruction));
  return {};
}

source::Value tcgen05_load(Writer& writer, const kernel::ExprNode& call) {
  Assembly code(writer.text());
  const std::string to = code.outputs(DType::F32, call.type.lanes);
  const std::string from = code.inputs(writer.value(call.operands[0]));
  return source::from_registers(
      call.type,
      code.write(
          str("tcgen05.ld.sync.aligned.32x32b.x{}.b32 {}, [{}]; tcgen05.wait::ld.sync.aligned;",
              call.type.lanes, call.type.lanes == 1 ? "{" + to + "}" : to, from)));
}

}  // namespace lissom::emit::cuda
