#include "kernel/tma.h"

#include <algorithm>
#include <array>

#include "kernel/operand_checks.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

using namespace checks;  // NOLINT(google-build-using-namespace)

constexpr size_t kMostAxes = 5;

void require_mapped(const Expr& corner, Immediates box) {
  const BufferNode& buffer = *corner->buffer;
  if (box.empty() || box.size() > buffer.shape.size() || buffer.shape.size() > kMostAxes) {
    fail("takes a box over the last axes of a parameter that has at most {}", kMostAxes);
  }
  if (std::ranges::min(box) < 1 || std::ranges::max(box) > kLongestBoxSide) {
    fail("the sides of a box are from 1 to {}", kLongestBoxSide);
  }
  if (buffer.alignment < 16 || buffer.strides.back() != 1) {
    fail("{} needs align=16, and a last stride of 1", buffer.name);
  }
  const int element = size_of(buffer.dtype);
  if (box.back() * element % 16 != 0 || !is_multiple(corner->dims.back() * element, 16)) {
    fail("each row of the box must start and end at a multiple of 16 bytes in {}", buffer.name);
  }
}

void require_box(const Expr& shared, const Expr& parameter, Immediates box) {
  if (parameter->kind != ExprKind::Address || !parameter->buffer->is_parameter() ||
      require_shared(shared) != parameter->buffer->dtype) {
    fail("copies between a parameter and a shared buffer of its type");
  }
  require_mapped(parameter, box);
  const BufferNode& buffer = *shared->buffer;
  if (buffer.shape.empty() || (box.size() > 1 && buffer.shape.back() != box.back()) ||
      (buffer.swizzle != 0 && buffer.shape.back() != box.back())) {
    fail("the rows of {} must be as long as those of the box", buffer.name);
  }
  const int alignment = std::max(128, 8 * buffer.swizzle);
  const Dim start = dot(shared->dims, buffer.strides) * size_of(buffer.dtype);
  if (buffer.alignment < alignment || !is_multiple(start, alignment)) {
    fail("the box must start at a multiple of {0} bytes in {1}, which needs align={0}", alignment,
         buffer.name);
  }
}

Type tma_load(Operands operands, Immediates box) {
  require_counts(operands, std::clamp<size_t>(operands.size(), 3, 4), box, box.size());
  require_box(operands[0], operands[1], box);
  require_mbarrier(operands[2]);
  if (operands.size() == 4) require_type(operands[3], kInt);
  return kNothing;
}

Type tma_store(Operands operands, Immediates box) {
  require_counts(operands, 2, box, box.size());
  require_box(operands[1], operands[0], box);
  require_writable(*operands[0]->buffer);
  return kNothing;
}

constexpr std::array<Intrinsic, 3> kTable = {{
    // (shared address, parameter's address, mbarrier)[box]: starts to copy the box with that
    // corner, row after row, with zeros for what lies outside the parameter. All its bytes are
    // delivered to the mbarrier. A fourth operand (i32) has a bit for each block of the cluster
    // that gets the box, at the same address and on its own mbarrier.
    {"tma_load", DeviceKind::Cuda, 90, tma_load},
    // (output's address, shared address)[box]: starts the opposite copy, which leaves out what lies
    // outside the output. It sees shared memory as warpgroup_mma does.
    {"tma_store", DeviceKind::Cuda, 90, tma_store},
    // [pending]: waits until all of this thread's tma_store but the latest `pending` have read
    // their boxes. A thread must wait for all before it ends. Only later kernels see the output.
    {"tma_wait", DeviceKind::Cuda, 90, wait_groups},
}};

}  // namespace

std::span<const Intrinsic> tma_intrinsics() { return kTable; }

TensorMap tensor_map(const ExprNode& call) {
  const bool loads = call.name == "tma_load";
  TensorMap map = {call.operands[loads ? 1 : 0]->buffer, call.picks,
                   call.operands[loads ? 0 : 1]->buffer->swizzle};
  map.box.insert(map.box.begin(), map.parameter->shape.size() - map.box.size(), 1);
  return map;
}

std::vector<TensorMap> tensor_maps(const Kernel& kernel) {
  std::vector<TensorMap> maps;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto* effect = statement.as<Do>();
    if (effect == nullptr ||
        (effect->call->name != "tma_load" && effect->call->name != "tma_store"))
      return;
    TensorMap map = tensor_map(*effect->call);
    if (std::ranges::count(maps, map) == 0) maps.push_back(std::move(map));
  });
  return maps;
}

}  // namespace lissom::kernel
