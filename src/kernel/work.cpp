#include "kernel/work.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

class Counter {
 public:
  explicit Counter(const Block& block) : nodes_(post_order(block)) {
    for (const Dim& axis : block.axes) loops_[axis] = {axis};
    for (const Expr& node : nodes_) {
      if (node->kind != ExprKind::Reduce) continue;
      for (const Dim& index : node->dims) loops_[index] = {index};
    }
    for (const Expr& node : nodes_) {
      if (node->kind == ExprKind::Lookup) loops_[node->dims[0]] = free_symbols(node->operands[0]);
    }
    for (const Store& store : block.stores) touch(store.buffer, symbols_of(store.indices));
  }

  Work count() && {
    Work work;
    for (const Expr& node : nodes_) {
      if (node->kind == ExprKind::Load) touch(node->buffer, symbols_of(node->dims));
      if (node->kind != ExprKind::Reduce || node->operands.size() != 2) continue;
      std::vector<Dim> symbols = free_symbols(node);
      symbols.insert(symbols.end(), node->dims.begin(), node->dims.end());
      work.flops += 2 * points(symbols);
      for (const Expr& factor : node->operands)
        work.factor_bits = std::max(work.factor_bits, stored_bits(factor));
    }
    for (const auto& [buffer, elements] : touched_) {
      const Dim all = product(buffer->shape);
      work.bytes += (elements == all ? all : min(elements, all)) * size_of(buffer->dtype);
    }
    return work;
  }

 private:
  static std::vector<Dim> symbols_of(const Shape& indices) {
    std::vector<Dim> symbols;
    for (const Dim& index : indices) {
      for (const Dim& symbol : symbols_in(index)) symbols.push_back(symbol);
    }
    return symbols;
  }

  // A factor that is widened as it is loaded could be multiplied in its narrow type.
  static int stored_bits(const Expr& factor) {
    int bits = 8 * static_cast<int>(size_of(factor.type().dtype));
    for (const Expr& node : post_order({&factor, 1})) {
      if (node->kind != ExprKind::Load) continue;
      bits = std::min(bits, 8 * static_cast<int>(size_of(node.type().dtype)));
    }
    return bits;
  }

  // How many combinations of values the loops take that these symbols depend on.
  Dim points(std::vector<Dim> symbols) const {
    Dim count = 1;
    for (size_t i = 0; i < symbols.size(); ++i) {
      const Dim symbol = symbols[i];
      const auto found = loops_.find(symbol);
      if (found == loops_.end() || std::ranges::find(symbols, symbol) != symbols.begin() + i)
        continue;
      if (found->second == std::vector{symbol}) {
        count *= symbol.extent();
      } else {
        symbols.insert(symbols.end(), found->second.begin(), found->second.end());
      }
    }
    return count;
  }

  void touch(const Buffer& buffer, std::vector<Dim> symbols) {
    auto found = std::ranges::find(touched_, buffer, &std::pair<Buffer, Dim>::first);
    if (found == touched_.end()) found = touched_.emplace(found, buffer, 0);
    found->second += points(std::move(symbols));
  }

  std::vector<Expr> nodes_;
  // An index of a loop stands for itself, and one that is looked up for what its value depends on.
  std::unordered_map<Dim, std::vector<Dim>> loops_;
  std::vector<std::pair<Buffer, Dim>> touched_;  // With the elements that are asked of each.
};

}  // namespace

Work work_of(const Block& block, bool allows_tf32) {
  Work work = Counter(block).count();
  if (allows_tf32 && work.factor_bits == 32) work.factor_bits = kTf32Bits;
  return work;
}

}  // namespace lissom::kernel
