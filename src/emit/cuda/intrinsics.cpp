// The PTX of each intrinsic. Their meanings are in kernel/intrinsics.cpp.
#include "base/error.h"
#include "emit/cuda/writer.h"

namespace lissom::emit::cuda {
namespace {

using kernel::ExprNode;
using source::Value;

// Writes an instruction in which {0} is the result, {1} and up are the call's operands, and {5}
// and {6} are its immediates.
Value write_instruction(Writer& writer, const ExprNode& call, std::string_view pattern) {
  Assembly code(writer.text());
  std::vector<std::string> parts(7);
  if (call.type.lanes > 0) {
    parts[0] =
        code.outputs(source::register_type(call.type.dtype), source::register_count(call.type));
  }
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const kernel::Expr& operand = call.operands[i];
    parts[1 + i] = operand->kind == kernel::ExprKind::Address
                       ? writer.address(code, operand->buffer,
                                        kernel::offset_in(operand->buffer, operand->dims))
                       : code.inputs(writer.value(operand));
  }
  for (size_t i = 0; i < call.picks.size(); ++i) parts[5 + i] = str("{}", call.picks[i]);
  const std::string instruction =
      str(pattern, parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]);
  return source::from_registers(call.type, code.write(instruction));
}

// The intrinsics that are one fixed pattern for write_instruction().
const std::unordered_map<std::string_view, std::string_view>& patterns() {
  static const std::unordered_map<std::string_view, std::string_view> all = {
      {"barrier", "bar.sync 0;"},
      {"release_next", "griddepcontrol.launch_dependents;"},
      {"pin", "mov.b32 {0}, {1};"},
      {"commit_copies", "cp.async.commit_group;"},
      {"wait_copies", "cp.async.wait_group {5};"},
      {"mbarrier_init", "mbarrier.init.shared.b64 [{1}], {5};"},
      {"mbarrier_fence", "fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;"},
      {"mbarrier_expect", "mbarrier.arrive.expect_tx.shared.b64 _, [{1}], {2};"},
      {"mbarrier_wait",
       "{{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [{1}], {2}; @!p bra "
       "again;}}"},
      {"bulk_copy",
       "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{1}], [{2}], {3}, "
       "[{4}];"},
      {"bulk_prefetch", "cp.async.bulk.prefetch.L2.global [{1}], {2};"},
      {"warpgroup_fence", "fence.proxy.async.shared::cta;"},
      {"cluster_arrive", "barrier.cluster.arrive.relaxed;"},
      {"cluster_wait", "barrier.cluster.wait;"},
      {"store_remote",
       "{{.reg .b32 to, counter; mapa.shared::cluster.u32 to, {1}, {4}; "
       "mapa.shared::cluster.u32 counter, {3}, {4}; "
       "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {2}, [counter];}}"},
  };
  return all;
}

Value report_bad_index(Writer& writer, const ExprNode& /*call*/) {
  writer.text().line("*(volatile i32*)status = failure;");
  return {};
}

// The assembler lifts a plain wait above all that it could have overlapped. It cannot lift one out
// of a loop, and cannot know that this one runs once: no status is at address zero.
Value wait_for_previous(Writer& writer, const ExprNode& /*call*/) {
  Assembly code(writer.text());
  code.write(
      str("{{.reg .pred p; setp.eq.u64 p, {}, 0; again: griddepcontrol.wait; @p bra.uni again;}}",
          code.input(DType::U64, "status")));
  return {};
}

Value exchange(Writer& writer, const ExprNode& call, std::string_view mode) {
  source::Text& text = writer.text();
  const kernel::Type words = {DType::U32, call.type.lanes * size_of(call.type.dtype) / 4};
  Value result = source::bitcast(text, writer.value(call.operands[0]), words);
  for (source::Lane& lane : result.lanes) {
    Assembly code(text);
    const std::string to = code.outputs(DType::U32, 1);
    const std::string from = code.input(DType::U32, lane.name);
    lane.name =
        code.write(str("shfl.sync.{}.b32 {}, {}, {}, 31, -1;", mode, to, from, call.picks[0]))[0];
  }
  return source::bitcast(text, result, call.type);
}

Value shuffle_xor(Writer& writer, const ExprNode& call) { return exchange(writer, call, "bfly"); }
Value shuffle_from(Writer& writer, const ExprNode& call) { return exchange(writer, call, "idx"); }

Value mma(Writer& writer, const ExprNode& call) {
  const DType half = call.operands[0].type().dtype;
  return write_instruction(
      writer, call,
      str("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1}", half, "{0}, {1}, {2}, {3};"));
}

// One statement from the fence to the wait, so that nothing touches the registers in between.
Value warpgroup_mma(Writer& writer, const ExprNode& call) {
  source::Text& text = writer.text();
  const kernel::Expr& b = call.operands[1];
  const auto a = source::to_registers(text, writer.value(call.operands[0]));
  Assembly code(text);
  const std::string sum =
      code.updates(DType::F32, source::to_registers(text, writer.value(call.operands[2])));
  // B's descriptor counts in 16 bytes: its address, and at bits 16 and 32 the distances from one
  // 8 x 8 matrix to the next along k and along j.
  std::string instructions =
      str("{{.reg .b32 low; .reg .b64 b; bfe.u32 low, {}, 4, 14; or.b32 low, low, 0x80000; "
          "wgmma.fence.sync.aligned; ",
          writer.address(code, b->buffer, kernel::offset_in(b->buffer, b->dims)));
  for (size_t first = 0; first < a.size(); first += 4) {
    instructions +=
        str("mov.b64 b, {{low, {0}}}; add.u32 low, low, 16; "
            "wgmma.mma_async.sync.aligned.m64n{1}k16.f32.{2}.{2} {3}, {4}, b, 1, 1, 1, 0; ",
            call.picks[0] / 8, 2 * call.type.lanes, b->buffer->dtype, sum,
            code.inputs(DType::U32, std::span(a).subspan(first, 4)));
  }
  instructions += "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;}";
  return source::from_registers(call.type, code.write(instructions));
}

Value load_matrix(Writer& writer, const ExprNode& call) {
  return write_instruction(
      writer, call,
      str("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{{1}}];", call.picks[0],
          call.picks[1] != 0 ? ".trans" : "", call.picks[0] == 1 ? "{{{0}}}" : "{0}"));
}

Value copy_async(Writer& writer, const ExprNode& call) {
  const kernel::Expr& wanted = call.operands[2];
  const bool always = wanted->kind == kernel::ExprKind::Constant
                          ? wanted->integer != 0
                          : wanted->kind == kernel::ExprKind::Size && wanted->dims[0] == 1;
  const std::string copy =
      str("cp.async.{}.shared.global [{{1}}], [{{2}}], 16", call.picks[0] != 0 ? "ca" : "cg");
  return write_instruction(
      writer, call,
      always ? copy + ";" : "{{.reg .pred p; setp.eq.u32 p, {3}, 0; " + copy + ", p;}}");
}

}  // namespace

Value write_intrinsic(Writer& writer, const ExprNode& call) {
  static const std::unordered_map<std::string_view, Value (*)(Writer&, const ExprNode&)> others = {
      {"report_bad_index", report_bad_index},
      {"wait_for_previous", wait_for_previous},
      {"shuffle_xor", shuffle_xor},
      {"shuffle_from", shuffle_from},
      {"mma", mma},
      {"load_matrix", load_matrix},
      {"copy_async", copy_async},
      {"warpgroup_mma", warpgroup_mma},
  };
  if (const auto found = patterns().find(call.name); found != patterns().end()) {
    return write_instruction(writer, call, found->second);
  }
  const auto found = others.find(call.name);
  if (found == others.end()) bug("CUDA has no spelling for the intrinsic {}", call.name);
  return found->second(writer, call);
}

}  // namespace lissom::emit::cuda
