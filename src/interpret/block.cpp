// A block becomes a tree of closures once, and they then run for each element.
#include "interpret/block.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "interpret/scalar.h"
#include "kernel/walk.h"

namespace lissom::interpret {
namespace {

using kernel::Expr;
using kernel::ExprKind;
using kernel::Function;
using kernel::Reducer;

using Integer = std::function<int64_t()>;
using Number = std::function<Scalar()>;

struct Loop {
  int64_t* index;
  Integer extent;
};

template <class Step>
void for_each_point(std::span<const Loop> loops, const Step& step) {
  if (loops.empty()) return step();
  const int64_t extent = loops[0].extent();
  for (int64_t i = 0; i < extent; ++i) {
    *loops[0].index = i;
    for_each_point(loops.subspan(1), step);
  }
}

// Notices when any of some symbols takes another value.
class Watch {
 public:
  void add(const int64_t* symbol) { seen_.emplace_back(symbol, 0); }

  // Since the last call.
  bool changed() {
    bool changed = std::exchange(is_new_, false);
    for (auto& [symbol, value] : seen_) changed |= std::exchange(value, *symbol) != *symbol;
    return changed;
  }

 private:
  std::vector<std::pair<const int64_t*, int64_t>> seen_;
  bool is_new_ = true;
};

// If any logit is NaN or all are minus infinity, the weights are all NaN, or zero if guarded.
void turn_into_softmax(std::vector<double>& logits, bool guarded) {
  double top = -std::numeric_limits<double>::infinity();
  for (const double logit : logits) top = std::max(top, logit);
  double total = 0;
  for (double& logit : logits) total += logit = std::exp(logit - top);
  for (double& weight : logits) weight = guarded && std::isnan(total) ? 0 : weight / total;
}

class Machine {
 public:
  Machine(const kernel::Block& block, const Memory& memory, const Bindings& sizes)
      : block_(block), memory_(memory) {
    for (const auto& [symbol, value] : sizes) symbols_[symbol] = value.value();
  }

  void run() {
    const std::vector<Loop> axes = loops(block_.axes);
    prepare_numbers();
    std::vector<std::function<void()>> stores;
    stores.reserve(block_.stores.size());
    for (const kernel::Store& store : block_.stores) {
      stores.emplace_back([guard = integer(store.guard), to = address(store.buffer, store.indices),
                           value = number(store.value), dtype = store.buffer->dtype] {
        if (guard() != 0) interpret::store(dtype, value(), to());
      });
    }
    for_each_point(axes, [&] {
      for (const auto& store : stores) store();
    });
  }

 private:
  std::vector<Loop> loops(const Shape& indices) {
    std::vector<Loop> loops;
    for (const Dim& index : indices) loops.push_back({&symbols_[index], integer(index.extent())});
    return loops;
  }

  Integer integer(const Atom& atom) {
    if (atom->is_symbol()) return [value = &symbols_[Dim(atom)]] { return *value; };
    return [kind = atom->kind, left = integer(atom->left), right = integer(atom->right)] {
      return lissom::apply(kind, left(), right()).value();
    };
  }

  Integer integer(const Dim& dim) {
    std::vector<std::pair<int64_t, std::vector<Integer>>> terms;
    for (const Term& term : dim.terms()) {
      auto& factors = terms.emplace_back(term.coefficient, 0).second;
      for (const Atom& factor : term.factors) factors.push_back(integer(factor));
    }
    return [terms = std::move(terms), constant = dim.constant_term()] {
      int64_t sum = constant;
      for (const auto& [coefficient, factors] : terms) {
        int64_t product = coefficient;
        for (const Integer& factor : factors) product *= factor();
        sum += product;
      }
      return sum;
    };
  }

  std::function<std::byte*()> address(const kernel::Buffer& buffer, const Shape& indices) {
    const std::span<std::byte> bytes = memory_.at(buffer);
    return [offset = integer(offset_in(buffer, indices)), width = size_of(buffer->dtype), bytes,
            buffer] {
      const int64_t at = offset() * width;
      if (at < 0 || at >= std::ssize(bytes))
        bug("element {} is outside {}", offset(), buffer->name);
      return &bytes[at];
    };
  }

  Watch watch(const Expr& node, const Shape& except = {}) {
    Watch watch;
    for (const Dim& symbol : kernel::free_symbols(node)) {
      if (std::ranges::find(except, symbol) == except.end()) watch.add(&symbols_[symbol]);
    }
    return watch;
  }

  // Shared nodes and reductions keep their value until an index that they depend on changes.
  void prepare_numbers() {
    const std::vector<Expr> nodes = kernel::post_order(block_);
    std::unordered_map<const kernel::ExprNode*, int> uses;
    for (const Expr& node : nodes) {
      for (const Expr& operand : node->operands) ++uses[operand.get()];
    }
    for (const Expr& node : nodes) {
      Number compute = translate(node);
      if (uses[node.get()] > 1 || node->kind == ExprKind::Reduce) {
        compute = [compute, watch = watch(node), value = Scalar()]() mutable {
          return watch.changed() ? value = compute() : value;
        };
      }
      numbers_[node.get()] = std::move(compute);
    }
  }

  std::reference_wrapper<const Number> number(const Expr& node) const {
    return numbers_.at(node.get());
  }

  Number translate(const Expr& node) {
    const DType dtype = node.type().dtype;
    switch (node->kind) {
      case ExprKind::Constant: return [value = value_of(*node)] { return value; };
      case ExprKind::Size:
        return [size = integer(node->dims[0]), dtype] { return from_integer(dtype, size()); };
      case ExprKind::Apply: return apply(node);
      case ExprKind::Cast:
        return [value = number(node->operands[0]), from = node->operands[0].type().dtype, dtype] {
          return cast(value(), from, dtype);
        };
      case ExprKind::Bitcast:
        return [value = number(node->operands[0]), from = node->operands[0].type().dtype, dtype] {
          std::array<std::byte, sizeof(int64_t)> bytes{};
          interpret::store(from, value(), bytes.data());
          return load(dtype, bytes.data());
        };
      case ExprKind::Load:
        return [guard = integer(node->guard), from = address(node->buffer, node->dims), dtype] {
          return guard() != 0 ? load(dtype, from()) : Scalar();
        };
      case ExprKind::Reduce:
        return node->reducer == Reducer::SoftmaxDot || node->reducer == Reducer::GuardedSoftmaxDot
                   ? softmax_dot(node)
                   : reduce(node);
      case ExprKind::Choose:
        return [holds = integer(node->dims[0]), then = number(node->operands[0]),
                other = number(node->operands[1])] { return holds() != 0 ? then() : other(); };
      case ExprKind::Lookup: return lookup(node);
      default: bug("a block holds an expression that belongs in loops");
    }
  }

  Number apply(const Expr& node) {
    std::vector<Number> operands;
    for (const Expr& operand : node->operands) operands.emplace_back(number(operand));
    return [operands, function = node->function, dtype = node->operands.back().type().dtype] {
      std::array<Scalar, 3> values;
      for (size_t i = 0; i < operands.size(); ++i) values[i] = operands[i]();
      return interpret::apply(function, dtype, values);
    };
  }

  Number lookup(const Expr& node) {
    return [loop = loops(node->dims)[0], index = number(node->operands[0]),
            body = number(node->operands[1])] {
      const int64_t value = index().integer;
      if (value < 0 || value >= loop.extent()) {
        fail("an index is out of range for an axis of size {}", loop.extent());
      }
      *loop.index = value;
      return body();
    };
  }

  Number reduce(const Expr& node) {
    const DType dtype = node.type().dtype;
    const DType wide = is_float(dtype) ? DType::F64 : dtype;
    Number term = number(node->operands[0]);
    if (node->reducer == Reducer::Dot) {
      term = [term, other = number(node->operands[1]), wide] {
        return interpret::apply(Function::Mul, wide, std::array{term(), other()});
      };
    }
    const Reducer plain = node->reducer == Reducer::Dot ? Reducer::Sum : node->reducer;
    return [over = loops(node->dims), start = translate(kernel::identity(plain, {wide})), plain,
            term, wide, dtype] {
      Scalar total = start();
      for_each_point(over, [&] { total = combine(plain, wide, total, term()); });
      return cast(total, wide, dtype);
    };
  }

  Number softmax_dot(const Expr& node) {
    return [over = loops(node->dims), watch = watch(node->operands[0], node->dims),
            logit = number(node->operands[0]), value = number(node->operands[1]),
            guarded = node->reducer == Reducer::GuardedSoftmaxDot, dtype = node.type().dtype,
            weights = std::vector<double>()]() mutable {
      if (watch.changed()) {
        weights.clear();
        for_each_point(over, [&] { weights.push_back(logit().real); });
        turn_into_softmax(weights, guarded);
      }
      double total = 0;
      auto weight = weights.begin();
      for_each_point(over, [&] { total += *weight++ * value().real; });
      return from_real(dtype, total);
    };
  }

  const kernel::Block& block_;
  const Memory& memory_;
  // The closures point into these, whose entries never move.
  std::unordered_map<Dim, int64_t> symbols_;
  std::unordered_map<const kernel::ExprNode*, Number> numbers_;
};

}  // namespace

void run_block(const kernel::Block& block, const Memory& memory, const Bindings& sizes) {
  Machine(block, memory, sizes).run();
}

}  // namespace lissom::interpret
