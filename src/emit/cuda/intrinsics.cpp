// The PTX of each intrinsic. Their meanings are in kernel/intrinsics.cpp.
#include <bit>

#include "base/error.h"
#include "emit/cuda/writer.h"
#include "kernel/ptx.h"

namespace lissom::emit::cuda {
namespace {

using kernel::ExprNode;
using source::Value;

std::string spell_operand(Writer& writer, Assembly& code, const kernel::Expr& operand) {
  return operand->kind == kernel::ExprKind::Address ? writer.address(code, operand)
                                                    : code.inputs(writer.value(operand));
}

std::string spell_result(Assembly& code, kernel::Type type) {
  return code.outputs(source::register_type(type.dtype), source::register_count(type));
}

// Writes an instruction in which {0} is the result, {1} and up are the call's operands, and {5}
// and {6} are its immediates.
Value write_instruction(Writer& writer, const ExprNode& call, std::string_view pattern) {
  Assembly code(writer.text());
  std::vector<std::string> parts(7);
  if (call.type.lanes > 0) parts[0] = spell_result(code, call.type);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    parts[1 + i] = spell_operand(writer, code, call.operands[i]);
  }
  for (size_t i = 0; i < call.picks.size(); ++i) parts[5 + i] = str("{}", call.picks[i]);
  const std::string instruction =
      str(pattern, parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6]);
  return source::from_registers(call.type, code.write(instruction));
}

// In braces, so that the registers and labels that it declares are its own.
Value inline_ptx(Writer& writer, const ExprNode& call) {
  Assembly code(writer.text());
  std::vector<std::string> parts;
  if (call.type.lanes > 0) parts.push_back(spell_result(code, call.type));
  for (const kernel::Expr& operand : call.operands)
    parts.push_back(spell_operand(writer, code, operand));
  const auto spell = [&](int number) { return number < 0 ? "%%" : parts[number]; };
  return source::from_registers(call.type,
                                code.write("{" + kernel::fill_in_ptx(call.code, spell) + "}"));
}

// The intrinsics that are one fixed pattern for write_instruction().
const std::unordered_map<std::string_view, std::string_view>& patterns() {
  static const std::unordered_map<std::string_view, std::string_view> all = {
      {"barrier", "bar.sync 0;"},
      {"named_barrier", "bar.sync {1}, {5};"},
      {"warp_barrier", "bar.warp.sync -1;"},
      {"release_next", "griddepcontrol.launch_dependents;"},
      {"pin", "mov.b32 {0}, {1};"},
      {"commit_copies", "cp.async.commit_group;"},
      {"wait_copies", "cp.async.wait_group {5};"},
      {"mbarrier_init", "mbarrier.init.shared.b64 [{1}], {5};"},
      {"mbarrier_fence", "fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;"},
      {"mbarrier_arrive", "mbarrier.arrive.shared.b64 _, [{1}];"},
      {"mbarrier_arrive_after_copies", "cp.async.mbarrier.arrive.noinc.shared.b64 [{1}];"},
      {"mbarrier_arrive_remote",
       "{{.reg .b32 to; mapa.shared::cluster.u32 to, {1}, {2}; mbarrier.arrive.shared::cluster.b64 "
       "_, [to];}}"},
      {"mbarrier_expect", "mbarrier.arrive.expect_tx.shared.b64 _, [{1}], {2};"},
      {"mbarrier_wait",
       "{{.reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [{1}], {2}; @!p bra "
       "again;}}"},
      {"bulk_copy",
       "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [{1}], [{2}], {3}, "
       "[{4}];"},
      {"bulk_prefetch", "cp.async.bulk.prefetch.L2.global [{1}], {2};"},
      {"warpgroup_fence", "fence.proxy.async.shared::cta;"},
      {"warpgroup_begin", "wgmma.fence.sync.aligned;"},
      {"warpgroup_commit", "wgmma.commit_group.sync.aligned;"},
      {"release_registers", "setmaxnreg.dec.sync.aligned.u32 {5};"},
      {"claim_registers", "setmaxnreg.inc.sync.aligned.u32 {5};"},
      {"tma_wait", "cp.async.bulk.wait_group.read {5};"},
      {"tcgen05_allocate", "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [{1}], {5};"},
      {"tcgen05_free",
       "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned; "
       "tcgen05.dealloc.cta_group::1.sync.aligned.b32 {1}, {5};"},
      {"tcgen05_commit",
       "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [{1}];"},
      {"tcgen05_fence", "tcgen05.fence::after_thread_sync; tcgen05.fence::before_thread_sync;"},
      {"cluster_arrive", "barrier.cluster.arrive.relaxed;"},
      {"cluster_wait", "barrier.cluster.wait;"},
      {"store_remote",
       "{{.reg .b32 to, counter; mapa.shared::cluster.u32 to, {1}, {4}; "
       "mapa.shared::cluster.u32 counter, {3}, {4}; "
       "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {2}, [counter];}}"},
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
  const int limits = (call.picks.size() > 1 ? 32 - call.picks[1] : 0) << 8 | 31;
  for (source::Lane& lane : result.lanes) {
    Assembly code(text);
    const std::string to = code.outputs(DType::U32, 1);
    const std::string from = code.input(DType::U32, lane.name);
    lane.name = code.write(
        str("shfl.sync.{}.b32 {}, {}, {}, {}, -1;", mode, to, from, call.picks[0], limits))[0];
  }
  return source::bitcast(text, result, call.type);
}

Value shuffle_xor(Writer& writer, const ExprNode& call) { return exchange(writer, call, "bfly"); }
Value shuffle_from(Writer& writer, const ExprNode& call) { return exchange(writer, call, "idx"); }

std::string_view factor_type(DType dtype) {
  return dtype == DType::F32 ? "tf32" : dtype == DType::I8 ? "s8" : to_string(dtype);
}

std::string_view sum_type(DType factor) { return is_float(factor) ? "f32" : "s32"; }

// Tensor cores take their factors in untyped registers.
std::string fragment(Assembly& code, source::Text& text, const Value& value) {
  const int words = static_cast<int>(value.lanes.size()) * size_of(value.dtype) / 4;
  return code.inputs(source::bitcast(text, value, {DType::U32, words}));
}

Value mma(Writer& writer, const ExprNode& call) {
  const DType dtype = call.operands[0].type().dtype;
  Assembly code(writer.text());
  const std::string to = code.outputs(call.type.dtype, 4);
  const std::string a = fragment(code, writer.text(), writer.value(call.operands[0]));
  const std::string b = fragment(code, writer.text(), writer.value(call.operands[1]));
  const std::string sum = code.inputs(writer.value(call.operands[2]));
  return source::from_registers(
      call.type,
      code.write(str("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7};",
                     32 / size_of(dtype), sum_type(dtype), factor_type(dtype),
                     factor_type(call.operands[1].type().dtype), to, a, b, sum)));
}

Value round_to_tf32(Writer& writer, const ExprNode& call) {
  Value value = writer.value(call.operands[0]);
  for (source::Lane& lane : value.lanes) {
    lane.name = writer.text().define("f32", writer.text().helper("round_to_tf32", lane.name));
  }
  return value;
}

std::string update_sums(Writer& writer, Assembly& code, const kernel::Buffer& sums,
                        const Shape& first, int64_t count) {
  std::vector<std::string> names;
  names.reserve(count);
  for (int i = 0; i < count; ++i) names.push_back(writer.slot(sums, first, i));
  return code.updates(sums->dtype, names);
}

// A descriptor counts in 16 bytes: the address, and at bits 16 and 32 the distances from one matrix
// of 8 rows to the next along the terms and across them. Its top bits name the swizzle.
std::string describe(Writer& writer, Assembly& code, const ExprNode& call, int operand) {
  const kernel::Expr& matrix = call.operands[operand];
  const int swizzle = call.picks[2];
  const uint32_t mode = swizzle == 0 ? 0 : 8 - std::countr_zero<unsigned>(swizzle);
  return str("bfe.u32 low, {}, 4, 14; or.b32 low, low, 0x80000; mov.b64 matrix{}, {{low, {}}}; ",
             writer.address(code, matrix), operand, mode << 30 | call.picks[1] / 16);
}

Value warpgroup_mma(Writer& writer, const ExprNode& call) {
  const DType dtype = call.operands[2]->buffer->dtype;
  const bool is_shared = call.operands[1]->kind == kernel::ExprKind::Address;
  Assembly code(writer.text());
  const std::string sums = update_sums(writer, code, call.operands[0]->buffer,
                                       call.operands[0]->dims, call.picks[0] / 2);
  std::string descriptors = describe(writer, code, call, 2);
  if (is_shared) descriptors += describe(writer, code, call, 1);
  const std::string a =
      is_shared ? "matrix1" : fragment(code, writer.text(), writer.value(call.operands[1]));
  const DType first = is_shared ? call.operands[1]->buffer->dtype : call.operands[1].type().dtype;
  // The signs of the factors, and then which of those in shared memory are transposed.
  std::string flags = is_float(dtype) ? ", 1, 1" : "";
  if (is_half(dtype)) flags += str("{}, {}", is_shared ? ", 0" : "", call.picks.size() > 3 ? 1 : 0);
  code.write(
      str("{{.reg .b32 low; .reg .b64 matrix1, matrix2; {}"
          "wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, matrix2, 1{};}}",
          descriptors, call.picks[0], 32 / size_of(dtype), sum_type(dtype), factor_type(first),
          factor_type(dtype), sums, a, flags));
  return {};
}

// It claims to change the sums, so that no use of them is moved above it.
Value warpgroup_wait(Writer& writer, const ExprNode& call) {
  Assembly code(writer.text());
  for (const kernel::Expr& sums : call.operands) {
    const Shape& shape = sums->buffer->shape;
    update_sums(writer, code, sums->buffer, Shape(shape.size(), 0), product(shape).value());
  }
  code.write(str("wgmma.wait_group.sync.aligned {};", call.picks[0]));
  return {};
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
      {"round_to_tf32", round_to_tf32},
      {"warpgroup_mma", warpgroup_mma},
      {"warpgroup_wait", warpgroup_wait},
      {"tma_load", tma_load},
      {"tma_store", tma_store},
      {"tcgen05_mma", tcgen05_mma},
      {"tcgen05_load", tcgen05_load},
      {"ptx", inline_ptx},
  };
  if (const auto found = patterns().find(call.name); found != patterns().end()) {
    return write_instruction(writer, call, found->second);
  }
  const auto found = others.find(call.name);
  if (found == others.end()) bug("CUDA has no spelling for the intrinsic {}", call.name);
  return found->second(writer, call);
}

}  // namespace lissom::emit::cuda
