#include "schedule/gemv.h"

#include <algorithm>

#include "graph/ops/unpack.h"
#include "kernel/walk.h"
#include "schedule/pack.h"

namespace lissom::schedule {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Reducer;

// Outside a decoder, a smaller matrix stays in the caches.
constexpr int64_t kFewestWeights = 1 << 18;
constexpr int kTermsInVector = 8;

std::vector<Expr> nodes_of_kind(std::vector<Expr> nodes, ExprKind kind) {
  std::erase_if(nodes, [&](const Expr& node) { return node->kind != kind; });
  return nodes;
}

std::vector<Expr> loads_in(const Expr& value) {
  return nodes_of_kind(kernel::post_order({&value, 1}), ExprKind::Load);
}

bool is_constant(const Expr& factor) {
  const std::vector<Expr> loads = loads_in(factor);
  return !loads.empty() && std::ranges::all_of(loads, [](const Expr& load) {
    return load->buffer->scope == kernel::Scope::Constant &&
           std::ranges::all_of(load->buffer->shape, &Dim::is_constant);
  });
}

bool needs_only(const Shape& symbols, const Shape& indices) {
  return std::ranges::all_of(symbols, [&](const Dim& symbol) {
    return symbol.atom()->kind != AtomKind::Index || std::ranges::count(indices, symbol) > 0;
  });
}

// Lets graph::Unpack say what it would make of some parameters.
class Parameters final : public graph::Operands {
 public:
  explicit Parameters(const Codes& codes) : all_{codes.words, codes.scales, codes.zeros} {}
  int count() const override { return all_[2] ? 3 : 2; }
  const graph::Type& type(int /*operand*/) const override { return none_; }
  const graph::Type& result() const override { return none_; }
  Expr read(int operand, const Shape& at) override { return load(all_[operand], at); }
  Dim new_index(const Dim& /*extent*/) override { return 0; }

 private:
  std::vector<Buffer> all_;
  graph::Type none_;
};

// One Dot's second factor.
struct Weights {
  Dim column;
  Dim whole_column;  // An index over all of the matrix,
  Expr whole;        // and the factor in terms of it.
  std::optional<Codes> codes;
};

std::optional<Weights> as_dense(const Expr& b, const Dim& k) {
  const auto access = as_access(b);
  if (!access || access->condition != 1 || access->indices.size() != 2) return {};
  const int axis = access->indices[0] == k ? 1 : 0;
  if (access->indices[1 - axis] != k) return {};
  Shape at = access->indices;
  at[axis] = Dim::index("%column", access->buffer->shape[axis]);
  return Weights{access->indices[axis], at[axis], cast(load(access->buffer, at), b.type().dtype)};
}

std::optional<Weights> as_codes(const Expr& b, const Dim& k) {
  constexpr int64_t kStrip = graph::Unpack::kStrip;
  const Expr value = b->kind == ExprKind::Cast ? b->operands[0] : b;
  const std::vector<Expr> loads = loads_in(value);
  const int64_t depth = k.extent().value();
  if (loads.size() < 2 || depth % Gemv::kPanel != 0) return {};
  for (const Expr& load : loads) {
    const Shape& shape = load->buffer->shape;
    if (shape.size() != 3 || shape[2] != kStrip) return {};
    if (load->buffer->strides != row_major_strides(shape)) return {};
    if (load->buffer->dtype != (&load == loads.data() ? DType::U32 : DType::F32)) return {};
  }
  Codes codes = {.bits = static_cast<int>(loads[0]->buffer->shape[1].value() * 32 / depth),
                 .words = loads[0]->buffer,
                 .scales = loads.back()->buffer,
                 .zeros = loads.size() > 2 ? loads[1]->buffer : nullptr};
  if (codes.bits != 4 && codes.bits != 8) return {};
  const Dim column = recombine(loads[0]->dims[0] * kStrip + loads[0]->dims[2]);
  Parameters parameters(codes);
  for (codes.block = 16; codes.block < 2 * depth; codes.block *= 2) {
    const graph::Unpack unpack = {codes.bits, codes.block};
    if (!same(value, unpack.element(parameters, {k, column}))) continue;
    const Dim whole = Dim::index("%column", codes.words->shape[0] * kStrip);
    return Weights{column, whole, cast(unpack.element(parameters, {k, whole}), b.type().dtype),
                   codes};
  }
  return {};
}

bool add_dot(Gemv& gemv, const Expr& node) {
  if (node->dims.size() != 1 || node.type().dtype != DType::F32) return false;
  const Dim& k = node->dims[0];
  if (k.extent().constant().value_or(0) == 0) return false;
  Expr a = node->operands[0];
  Expr b = node->operands[1];
  if (!is_constant(b)) std::swap(a, b);
  if (!is_constant(b)) return false;
  auto weights = as_dense(b, k);
  if (!weights) weights = as_codes(b, k);
  if (!weights) return false;
  gemv.dots.push_back({node, weights->column});
  if (gemv.dots.size() == 1) {
    gemv.k = k;
    gemv.a = std::move(a);
    gemv.whole = {.n = {{weights->whole_column}}, .k = {{k}}, .b = weights->whole};
    gemv.codes = weights->codes;
    return true;
  }
  const auto renamed = [&](const Expr& value) { return kernel::substitute(value, {{k, gemv.k}}); };
  return k.extent() == gemv.k.extent() && same(renamed(a), gemv.a) &&
         same(renamed(weights->whole), gemv.whole.b);
}

bool reads_whole_panels(const Gemv& gemv, const Gemv::Dot& dot) {
  if (symbols_in(dot.column).empty()) return false;
  for (const Dim& symbol : symbols_in(dot.column)) {
    if (std::ranges::count(gemv.n.indices, symbol) == 0) return false;
  }
  const Dim& last = gemv.n.indices.back();
  if (dot.column == last && gemv.n.indices.size() == 1) return true;
  return is_multiple(last.extent(), Gemv::kPanel) && !depends_on(dot.column - last, last) &&
         is_multiple(dot.column - last, Gemv::kPanel);
}

bool is_statistic(const Gemv& gemv, const Expr& node) {
  return node->reducer < Reducer::Dot && node.type().dtype == DType::F32 &&
         node->dims.size() == 1 && node->dims[0].extent() == gemv.k.extent() &&
         gemv.depth() % (2 * kTermsInVector) == 0 && needs_only(free_symbols(node), gemv.m.indices);
}

}  // namespace

Dim Gemv::column_at(const Dot& dot, const Dim& position) const {
  Bindings at;
  n.bind(position, at);
  return recombine(substitute(dot.column, at));
}

bool same(const Expr& a, const Expr& b) {
  if (a.get() == b.get()) return true;
  const auto own_part = [](const kernel::ExprNode& x) {
    return std::tie(x.kind, x.type, x.dims, x.buffer, x.guard, x.function, x.reducer, x.real,
                    x.integer);
  };
  return own_part(*a) == own_part(*b) && std::ranges::equal(a->operands, b->operands, same);
}

bool contains(const Expr& value, const Expr& node) {
  return std::ranges::count(kernel::post_order({&value, 1}), node.get(), &Expr::get) > 0;
}

std::optional<Gemv> find_gemv(const kernel::Block& block) {
  Gemv gemv;
  for (const Expr& node : nodes_of_kind(post_order(block), ExprKind::Reduce)) {
    if (node->reducer != Reducer::Dot) {
      gemv.statistics.push_back(node);
    } else if (gemv.dots.size() == 2 || !add_dot(gemv, node)) {
      return {};
    }
  }
  if (gemv.dots.empty() || gemv.depth() % kTermsInVector != 0) return {};
  for (const Dim& axis : block.axes) {
    (depends_on(gemv.dots[0].column, axis) ? gemv.n : gemv.m).indices.push_back(axis);
  }
  Shape in_rows = gemv.m.indices;
  in_rows.push_back(gemv.k);
  const bool fits =
      needs_only(free_symbols(gemv.a), in_rows) && gemv.n.size().constant().value_or(0) > 0 &&
      std::ranges::all_of(gemv.dots, std::bind_front(reads_whole_panels, std::cref(gemv))) &&
      std::ranges::all_of(gemv.statistics, std::bind_front(is_statistic, std::cref(gemv))) &&
      std::ranges::none_of(gemv.statistics, [&](const Expr& statistic) {
        return contains(statistic, gemv.dots[0].node) || contains(statistic, gemv.dots.back().node);
      });
  return fits ? std::optional(std::move(gemv)) : std::nullopt;
}

std::optional<Gemv> find_gemv(const Task& task, RowLimits most) {
  std::optional<Gemv> gemv = find_gemv(task.block());
  if (!gemv || (!gemv->codes && !can_pack(task, gemv->whole))) return {};
  const auto is_in_factor = [&](const Expr& statistic) { return contains(gemv->a, statistic); };
  if (gemv->dots.size() > 1 || std::ranges::any_of(gemv->statistics, is_in_factor)) return gemv;
  const int64_t rows = task.estimate(gemv->m.size());
  const bool is_large = task.is_decoder || gemv->depth() * gemv->columns() >= kFewestWeights;
  const bool suits = gemv->codes ? rows <= most.codes : rows <= most.floats && is_large;
  return suits ? gemv : std::nullopt;
}

}  // namespace lissom::schedule
