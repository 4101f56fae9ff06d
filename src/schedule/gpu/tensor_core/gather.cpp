#include "schedule/gpu/tensor_core/gather.h"

#include <algorithm>

#include "kernel/intrinsics.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Expr;
using kernel::Function;

// Bit 0 of a row's mask says that the row lies past the last, and every term has that bit.
constexpr int kMaskBits = 31;
constexpr Range kMaskRange = {0, (int64_t{1} << kMaskBits) - 1};

bool depends_on_any(const Dim& dim, const Shape& indices) {
  return std::ranges::any_of(indices, [&](const Dim& index) { return depends_on(dim, index); });
}

Dim at_first_term(const Contraction& contraction, const Dim& offset) {
  Bindings first;
  for (const Dim& index : contraction.k.indices) first[index] = 0;
  return substitute(offset, first);
}

// The conditions of which this is the conjunction.
Shape conjuncts(const Dim& condition) {
  const auto terms = condition.terms();
  if (terms.size() != 1 || terms[0].coefficient != 1 || condition.constant_term() != 0) {
    return {condition};
  }
  Shape factors;
  for (const Atom& factor : terms[0].factors) factors.emplace_back(factor);
  return factors;
}

}  // namespace

bool can_gather(const Contraction& contraction, const Access& access) {
  if (contraction.k.indices.empty()) return false;
  const Dim& channel = contraction.k.indices.back();
  const Dim terms_part = access.offset - at_first_term(contraction, access.offset);
  const int vector = kVectorBytes / size_of(access.buffer->dtype);
  return access.buffer->alignment % kVectorBytes == 0 && is_multiple(channel.extent(), vector) &&
         stride_of(access.offset, channel) == Dim(1) &&
         is_multiple(access.offset - channel, vector) && !depends_on(access.condition, channel) &&
         !depends_on_any(terms_part, contraction.m.indices) &&
         !depends_on_any(terms_part, contraction.batch.indices);
}

Gather::Gather(const Worker& worker, const Access& access)
    : worker_(worker),
      buffer_(worker.loops.flat(access.buffer)),
      vector_(worker.plan.problem.vector()),
      row_offset_(at_first_term(worker.contraction, access.offset)),
      term_offset_(access.offset - row_offset_) {
  split_condition(access.condition);
  const Dim row = Dim::index("row", worker.contraction.m.size());
  Bindings axes;
  worker.contraction.m.bind(row, axes);
  const bool evenly_spaced = stride_of(recombine(substitute(row_offset_, axes)), row).has_value();
  rows_are_cheap_ = masked_.empty() && evenly_spaced;
  if (!rows_are_cheap_ && !worker.plan.is_persistent()) tabulate_rows();
}

void Gather::split_condition(const Dim& condition) {
  const Shape& indices = worker_.contraction.k.indices;
  Shape inside(indices.size(), 1);
  for (const Dim& part : conjuncts(condition)) {
    const auto used = [&](const Dim& index) { return depends_on(part, index); };
    if (std::ranges::count_if(indices, used) == 1) {
      inside[std::ranges::find_if(indices, used) - indices.begin()] *= part;
    } else {
      unmasked_ *= part;
    }
  }
  int bits = 1;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const int64_t extent = indices[axis].extent().value();
    if (inside[axis] == 1 || bits + extent > kMaskBits) {
      unmasked_ *= inside[axis];
      continue;
    }
    masked_.push_back({indices[axis], inside[axis], bits});
    bits += static_cast<int>(extent);
  }
}

Gather::Row Gather::locate(const Dim& index) const {
  Bindings axes = worker_.axes_of_row(index);
  const Dim offset = recombine(substitute(row_offset_, axes)) / vector_;
  if (!masked_.empty()) {
    for (const Dim& axis : worker_.contraction.m.indices) {
      axes[axis] = worker_.loops.bind_index("at", axes[axis], axis.extent());
    }
  }
  Dim outside = less_equal(worker_.contraction.m.size(), index);
  for (const MaskedAxis& axis : masked_) {
    for (int tap = 0; tap < axis.index.extent().value(); ++tap) {
      axes[axis.index] = tap;
      outside += (1 - substitute(axis.inside, axes)) * (int64_t{1} << (axis.first_bit + tap));
    }
  }
  return {index, offset, outside};
}

// Locating a pixel takes divisions by run-time sizes, and several threads read each row. So one
// thread does it for all, which also keeps the code short.
void Gather::tabulate_rows() {
  Loops& loops = worker_.loops;
  const Plan& plan = worker_.plan;
  table_ = loops.allocate("rows", DType::I32, {plan.rows, 2}, kernel::Scope::Shared, 8);
  loops.loop("pass", divide_up(plan.rows, plan.threads), [&](const Dim& pass) {
    const Dim index = pass * plan.threads + worker_.thread;
    loops.when(less(index, plan.rows), [&] {
      const Row row = locate(worker_.first_row + index);
      loops.store(table_, {index, 0},
                  kernel::join_lanes({as_int(row.offset), as_int(row.outside)}));
    });
  });
}

Gather::Row Gather::row(const Dim& index) const {
  Loops& loops = worker_.loops;
  if (!table_) {
    Row row = locate(worker_.first_row + index);
    row.offset = worker_.pin("row_offset", row.offset);
    return row;
  }
  return unpack(worker_.first_row + index, loops.let("entry", kernel::load(table_, {index, 0}, 2)));
}

std::vector<Gather::Row> Gather::rows_from(const Dim& first, int stride) const {
  constexpr int kLanes = 8;
  Loops& loops = worker_.loops;
  std::vector<Row> rows;
  Expr own;
  for (int i = 0; i < worker_.plan.rows / stride; ++i) {
    const Dim index = worker_.first_row + first + i * stride;
    if (rows_are_cheap_) {
      rows.push_back(locate(index));
      continue;
    }
    if (i % kLanes == 0) {
      const Row row = locate(index + worker_.lane % kLanes * stride);
      own = loops.let("own", kernel::join_lanes({as_int(row.offset), as_int(row.outside)}));
    }
    const Expr entry =
        loops.let("entry", kernel::intrinsic("shuffle_from", {own}, {i % kLanes, kLanes}));
    rows.push_back(unpack(index, entry));
  }
  return rows;
}

Gather::Row Gather::unpack(const Dim& index, const Expr& entry) const {
  Loops& loops = worker_.loops;
  return {index, loops.bind("row_offset", kernel::slice_lanes(entry, 0), {}),
          loops.bind("outside", kernel::slice_lanes(entry, 1), kMaskRange)};
}

Gather::Term Gather::term(const Dim& vector) const {
  const Plan& plan = worker_.plan;
  const Shape& indices = worker_.contraction.k.indices;
  const Dim position = worker_.first_chunk * kChunkVectors + vector;
  Shape extents = worker_.contraction.k.extents();
  extents.back() = extents.back() / vector_;
  Shape at = delinearize(position, extents);
  at.back() *= vector_;

  Term term;
  for (size_t axis = 0; axis < indices.size(); ++axis) term.axes[indices[axis]] = at[axis];
  term.exists = less(vector, plan.chunks * kChunkVectors);
  if (plan.problem.depth % plan.problem.chunk() != 0)
    term.exists *= less(position, plan.problem.depth / vector_);
  term.offset = recombine(substitute(term_offset_, term.axes)) / vector_;
  // A matmul's offsets differ by constants, which the loads take as they are.
  if (indices.size() > 1) term.offset = worker_.pin("term_offset", term.offset);
  if (masked_.empty()) return term;

  Expr taps = as_int(1);
  for (const MaskedAxis& axis : masked_) {
    const Dim tap = min(term.axes[axis.index], axis.index.extent() - 1);
    const Expr bit = kernel::apply(Function::ShiftLeft, {as_int(1 << axis.first_bit), as_int(tap)});
    taps = kernel::apply(Function::Or, {taps, bit});
  }
  term.taps = worker_.pin("taps", worker_.loops.bind("bits", taps, kMaskRange));
  return term;
}

Gather::Source Gather::source(const Row& row, const Term& term) const {
  Dim wanted = term.exists;
  if (masked_.empty()) {
    wanted *= less(row.index, worker_.contraction.m.size());
  } else {
    const Expr common = kernel::apply(Function::And, {as_int(row.outside), as_int(term.taps)});
    const Expr inside = kernel::apply(Function::Equal, {common, as_int(0)});
    wanted *= worker_.loops.bind("inside", inside, {0, 1});
  }
  if (unmasked_ != 1) {
    Bindings axes = worker_.axes_of_row(row.index);
    axes.insert(term.axes.begin(), term.axes.end());
    wanted *= substitute(unmasked_, axes);
  }
  return {(row.offset + term.offset) * vector_, wanted};
}

}  // namespace lissom::schedule::tensor_core
