// The intrinsics of kernel/tma.cpp.
#include "kernel/tma.h"

#include <cstring>

#include "interpret/simulate/program.h"

namespace lissom::interpret::simulator {
namespace {

// One copy, with the registers that hold its operands.
class Box {
 public:
  Box(Program& program, const kernel::ExprNode& call, const kernel::Expr& shared,
      const kernel::Expr& corner)
      : map_(kernel::tensor_map(call)),
        shared_(program.place(shared)),
        parameter_(program.place(corner->buffer, Shape(corner->dims.size(), 0))) {
    const auto in_register = [&](const Dim& dim) { return program.value(kernel::size(dim))[0]; };
    for (size_t i = 0; i < corner->dims.size(); ++i) {
      axes_.push_back({in_register(corner->dims[i]), in_register(corner->buffer->shape[i]),
                       in_register(corner->buffer->strides[i])});
    }
  }

  // Visits each element of the box: in `block`'s shared memory, and in the parameter if it is
  // there.
  template <class Visit>
  void for_each(Warp& warp, int thread, Block& block, const Visit& visit) const {
    const int element = size_of(map_.parameter->dtype);
    const auto number = [&](int from) { return warp.registers[from][thread].integer; };
    int64_t count = 1;
    for (const int side : map_.box) count *= side;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t byte = swizzled((number(shared_.offset) + i) * element, map_.swizzle);
      Access in_parameter = parameter_.access(warp, thread, 1, element);
      bool is_inside = true;
      int64_t rest = i;
      for (size_t axis = axes_.size(); axis-- > 0; rest /= map_.box[axis]) {
        const int64_t index = number(axes_[axis].start) + rest % map_.box[axis];
        is_inside &= index >= 0 && index < number(axes_[axis].size);
        in_parameter.offset += index * number(axes_[axis].stride);
      }
      visit(Access{block.memories[shared_.memory], byte / element, 1, element},
            is_inside ? &in_parameter : nullptr);
    }
  }

 private:
  struct Axis {
    int start;
    int size;
    int stride;
  };

  kernel::TensorMap map_;
  Place shared_;
  Place parameter_;
  std::vector<Axis> axes_;
};

}  // namespace

Registers tma_load(Program& program, const kernel::ExprNode& call) {
  const Box box(program, call, call.operands[0], call.operands[1]);
  const Place at = program.place(call.operands[2]);
  const int chosen = call.operands.size() > 3 ? program.value(call.operands[3])[0] : -1;
  return add_each(program, [=](Warp& warp, int thread) {
    const auto load_into = [&](Block& block) {
      Mbarrier& counter = mbarrier(warp, thread, block, at);
      box.for_each(warp, thread, block, [&](const Access& to, const Access* from) {
        std::byte* bytes = deliver(warp, thread, to, counter);
        std::memset(bytes, 0, to.alignment);
        if (from != nullptr) std::memcpy(bytes, read(warp, thread, *from), to.alignment);
      });
    };
    if (chosen < 0) return load_into(*warp.block);
    for_each_thread(static_cast<Mask>(warp.registers[chosen][thread].integer),
                    [&](int rank) { load_into(block_of_rank(warp, thread, rank)); });
  });
}

// The bytes move only at the wait, so that whoever overwrites them too soon spoils the result.
Registers tma_store(Program& program, const kernel::ExprNode& call) {
  const Box box(program, call, call.operands[1], call.operands[0]);
  return add_each(program, [=](Warp& warp, int thread) {
    std::vector<Move>& moves = warp.box_stores[thread].emplace_back();
    box.for_each(warp, thread, *warp.block, [&](const Access& from, const Access* to) {
      if (to != nullptr)
        moves.push_back({write(warp, thread, *to), read(warp, thread, from), from.alignment});
    });
  });
}

Registers tma_wait(Program& program, const kernel::ExprNode& call) {
  return add_each(program, [pending = call.picks[0]](Warp& warp, int thread) {
    for (auto& stores = warp.box_stores[thread]; std::ssize(stores) > pending; stores.pop_front()) {
      for (const Move& move : stores.front()) std::memcpy(move.to, move.from, move.bytes);
    }
  });
}

}  // namespace lissom::interpret::simulator
