// The PTX of the intrinsics in kernel/tma.cpp.
#include "emit/cuda/writer.h"
#include "emit/source/dims.h"

namespace lissom::emit::cuda {
namespace {

// "[map, {x, y}]". No map can have an axis of size 0, so the runtime says 1, and we stay off that.
std::string corner(Writer& writer, Assembly& code, const kernel::ExprNode& call,
                   const kernel::Expr& at) {
  const std::string map =
      code.input(DType::U64, "(u64)&" + writer.name_of(kernel::tensor_map(call)));
  std::vector<std::string> coordinates;
  for (size_t axis = at->dims.size(); axis-- > 0;) {
    const Dim coordinate = select(equal(at->buffer->shape[axis], 0), 16, at->dims[axis]);
    coordinates.push_back(code.input(DType::I32, source::integer(writer.text(), coordinate)));
  }
  return str("[{}, {{{}}}]", map, join(coordinates));
}

}  // namespace

source::Value tma_load(Writer& writer, const kernel::ExprNode& call) {
  Assembly code(writer.text());
  const std::string to = writer.address(code, call.operands[0]);
  const std::string from = corner(writer, code, call, call.operands[1]);
  const std::string mbarrier = writer.address(code, call.operands[2]);
  const bool multicasts = call.operands.size() > 3;
  const std::string copy = str(
      "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [{}], {}, "
      "[{}]",
      call.operands[1]->dims.size(), multicasts ? ".multicast::cluster" : "", to, from, mbarrier);
  code.write(multicasts ? str("{{.reg .b16 blocks; cvt.u16.u32 blocks, {}; {}, blocks;}}",
                              code.inputs(writer.value(call.operands[3])), copy)
                        : copy + ";");
  return {};
}

source::Value tma_store(Writer& writer, const kernel::ExprNode& call) {
  Assembly code(writer.text());
  const std::string to = corner(writer, code, call, call.operands[0]);
  const std::string from = writer.address(code, call.operands[1]);
  code.write(
      str("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group {}, [{}]; "
          "cp.async.bulk.commit_group;",
          call.operands[0]->dims.size(), to, from));
  return {};
}

}  // namespace lissom::emit::cuda
