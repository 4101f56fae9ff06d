// Values and memory accesses at a point. The reductions are in evaluator_reduce.cpp.
#include "schedule/evaluator.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "kernel/walk.h"

namespace lissom::schedule {

using kernel::Expr;
using kernel::ExprKind;
using kernel::Function;

namespace {

Dim opposite(const Dim& condition) {
  const AtomNode* atom = condition.atom();
  if (atom != nullptr && atom->kind == AtomKind::Less) return less_equal(atom->right, atom->left);
  return 1 - condition;
}

// Whether the value is zero wherever its guard fails.
bool is_plain_load(const Expr& node) {
  return node->kind == ExprKind::Load ||
         (node->kind == ExprKind::Cast && is_plain_load(node->operands[0]));
}

// Whether computing it in vain costs a CPU less than a branch around it.
bool is_short(const Expr& node) { return kernel::post_order({&node, 1}).size() <= 3; }

}  // namespace

Lanes::Lanes(int lanes, const std::optional<Dim>& active) {
  if (lanes == 1) return;
  index = Dim::index("%lane", lanes);  // No identifier, so it clashes with none.
  width = lanes;
  count = active.value_or(lanes);
}

Evaluator::Evaluator(Loops& loops, Point point) : loops_(loops), point_(std::move(point)) {}

void Evaluator::provide(const Expr& node, const Expr& value) {
  ensure(node.type().dtype == value.type().dtype, "provided {} for {}", value.type(), node.type());
  known_[node.get()] = {node, loops_.let("v", value)};
}

Expr Evaluator::value(const Expr& node) { return splat(compute(node), point_.lanes.width); }

Expr Evaluator::compute(const Expr& node) {
  if (!known_.contains(node.get())) provide(node, compute_new(node));
  return known_.at(node.get()).second;
}

Expr Evaluator::compute_new(const Expr& node) {
  switch (node->kind) {
    case ExprKind::Constant: return node;
    case ExprKind::Size: {
      const Dim value = recombine(substitute(node->dims[0], point_.axes));
      return varies(value) ? lane_by_lane(node) : kernel::size(value, node.type().dtype);
    }
    case ExprKind::Apply: {
      std::vector<Expr> operands;
      for (const Expr& operand : node->operands) operands.push_back(compute(operand));
      return apply(node->function, std::move(operands));
    }
    case ExprKind::Cast: return cast(compute(node->operands[0]), node.type().dtype);
    case ExprKind::Bitcast: {
      const Expr bits = compute(node->operands[0]);
      return bitcast(bits, {node.type().dtype, bits.type().lanes});
    }
    case ExprKind::Load: return load(node);
    case ExprKind::Choose: return choose(node);
    case ExprKind::Lookup: return lookup(node);
    case ExprKind::Reduce:
      return node->reducer > kernel::Reducer::Dot ? softmax_dot(node) : reduce(node);
    default: bug("a block holds an expression that belongs in loops");
  }
}

bool Evaluator::varies(const Expr& node) const {
  return std::ranges::any_of(free_symbols(node), [&](const Dim& symbol) {
    return varies(substitute(symbol, point_.axes));
  });
}

Dim Evaluator::offset(const kernel::Buffer& buffer, const Shape& indices) const {
  return recombine(substitute(offset_in(buffer, indices), point_.axes));
}

Dim Evaluator::in_lane(const Dim& dim, const Dim& lane) const {
  return substitute(dim, {{point_.lanes.index, lane}});
}

// How many lanes one access at this offset can serve.
int Evaluator::piece_width(const kernel::Buffer& buffer, const Dim& offset) const {
  const int width = point_.lanes.width;
  if (stride_of(offset, point_.lanes.index) != Dim(1)) return 1;
  if (!loops_.target().is_gpu()) return width;
  const auto aligned = static_cast<int>(std::gcd<int64_t>(width, known_factor(in_lane(offset, 0))));
  const int needed = std::min(loops_.target().vector_bytes, buffer->alignment);
  return aligned * size_of(buffer->dtype) >= needed ? width : aligned;
}

Expr Evaluator::load(const Expr& node) {
  if (node->buffer->is_texture()) return load_texels(node);
  const kernel::Buffer buffer = loops_.flat(node->buffer);
  const Dim at = offset(node->buffer, node->dims);
  const Dim guard = point_.guard * substitute(node->guard, point_.axes);
  if (!varies(at) && !varies(guard)) return kernel::load(buffer, {at}, 1, guard);
  const Lanes& lanes = point_.lanes;
  const int piece = varies(guard) ? 1 : piece_width(buffer, at);
  if (piece == 1) return lane_by_lane(node);
  if (piece == lanes.width)
    return kernel::load(buffer, {in_lane(at, 0)}, piece, guard, lanes.count);
  std::vector<Expr> pieces;
  for (int first = 0; first < lanes.width; first += piece) {
    pieces.push_back(loops_.let("piece", kernel::load(buffer, {in_lane(at, first)}, piece, guard)));
  }
  return join_lanes(std::move(pieces));
}

Expr Evaluator::choose(const Expr& node) {
  const Dim condition = substitute(node->dims[0], point_.axes);
  if (condition.is_constant()) return compute(node->operands[condition != 0 ? 0 : 1]);
  if (varies(condition)) return lane_by_lane(node);
  const auto branch = [&](const Expr& operand, const Dim& taken) {
    Evaluator inner = *this;
    inner.point_.guard *= taken;
    return inner.compute(operand);
  };
  const Expr& then = node->operands[0];
  const Expr& otherwise = node->operands[1];
  if (!loops_.target().is_gpu() && !(is_short(then) && is_short(otherwise)) && varies(node)) {
    const int width = point_.lanes.width;
    const auto chosen = loops_.allocate("chosen", node.type().dtype, {width}, kernel::Scope::Local);
    const auto take = [&](const Expr& operand) {
      return [&] { loops_.store(chosen, {0}, splat(branch(operand, 1), width)); };
    };
    loops_.when(condition, take(then), take(otherwise));
    return kernel::load(chosen, {0}, width);
  }
  const bool is_fresh = std::ranges::none_of(kernel::post_order({&then, 1}), [&](const Expr& part) {
    return known_.contains(part.get());
  });
  Expr first = branch(then, condition);
  if (is_fresh && is_plain_load(then) && is_zero(otherwise)) return first;
  const Expr second = branch(otherwise, opposite(condition));
  return select(condition, first, second);
}

Expr Evaluator::lookup(const Expr& node) {
  if (varies(node->operands[0])) return lane_by_lane(node);
  const Dim& extent = node->dims[0].extent();
  const Expr wanted = loops_.let("wanted", cast(compute(node->operands[0]), DType::I64));
  const Expr zero = kernel::size(0);
  const Expr inside = loops_.let(
      "inside", apply(Function::And, {apply(Function::LessEqual, {zero, wanted}),
                                      apply(Function::Less, {wanted, kernel::size(extent)})}));
  const Dim is_bad = loops_.bind("bad", apply(Function::Not, {inside}), {0, 1});
  loops_.when(point_.guard * is_bad, [&] { loops_.run("report_bad_index"); });
  Evaluator inner = *this;
  inner.point_.axes[node->dims[0]] =
      loops_.bind_index("found", select(inside, wanted, zero), extent);
  inner.point_.guard *= less(0, extent);
  return inner.compute(node->operands[1]);
}

Evaluator Evaluator::at_lane(const Dim& lane) const {
  Evaluator scalar(loops_, {.guard = point_.guard * less(lane, point_.lanes.count)});
  for (const auto& [axis, value] : point_.axes) scalar.point_.axes[axis] = in_lane(value, lane);
  for (const auto& [key, entry] : known_) {
    const auto& [node, value] = entry;
    if (value.type().lanes == 1) {
      scalar.known_[key] = entry;
    } else if (lane.is_constant()) {
      scalar.known_[key] = {node, slice_lanes(value, static_cast<int>(lane.value()))};
    }
  }
  return scalar;
}

Expr Evaluator::lane_by_lane(const Expr& node) {
  const Lanes& lanes = point_.lanes;
  const std::vector<Expr> parts = kernel::post_order({&node, 1});
  const bool reads_a_vector = std::ranges::any_of(parts, [&](const Expr& part) {
    const auto found = known_.find(part.get());
    return found != known_.end() && found->second.second.type().lanes > 1;
  });
  const bool is_short = parts.size() == 1 && lanes.count.is_constant();
  if (loops_.target().is_gpu() || reads_a_vector || is_short) {
    std::vector<Expr> values;
    for (int lane = 0; lane < lanes.width; ++lane) {
      const bool exists = less(lane, lanes.count) != 0;
      values.push_back(exists ? at_lane(lane).compute(node) : kernel::integer(node.type(), 0));
    }
    return join_lanes(std::move(values));
  }
  // A real loop keeps a CPU's code small.
  const kernel::Type type = {node.type().dtype, lanes.width};
  const auto values = loops_.allocate("lanes", type.dtype, {lanes.width}, kernel::Scope::Local);
  if (lanes.count != lanes.width) loops_.store(values, {0}, kernel::integer(type, 0));
  loops_.loop("lane", lanes.count,
              [&](const Dim& lane) { loops_.store(values, {lane}, at_lane(lane).compute(node)); });
  return kernel::load(values, {0}, lanes.width);
}

void Evaluator::store(const kernel::Store& store) {
  const Lanes& lanes = point_.lanes;
  const Expr values = loops_.let("result", value(store.value));
  if (store.buffer->is_texture()) return store_texels(store, values);
  const kernel::Buffer buffer = loops_.flat(store.buffer);
  const Dim at = offset(store.buffer, store.indices);
  const Dim guard = point_.guard * substitute(store.guard, point_.axes);
  const int piece = varies(guard) ? 1 : piece_width(buffer, at);
  if (piece == lanes.width) {
    return loops_.store(buffer, {in_lane(at, 0)}, values, guard, lanes.count);
  }
  for (int first = 0; first < lanes.width; first += piece) {
    loops_.store(buffer, {recombine(in_lane(at, first))}, slice_lanes(values, first, piece),
                 in_lane(guard, first) * less(first, lanes.count));
  }
}

void Evaluator::store_results() {
  const auto& stores = loops_.task().block().stores;
  // Loads cannot pass stores on a GPU, so all of them go first.
  for (const kernel::Store& each : stores) compute(each.value);
  for (const kernel::Store& each : stores) store(each);
}

}  // namespace lissom::schedule
