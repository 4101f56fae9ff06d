// A reader that pairs the columns c and c + d needs both in one place. So the joined block runs
// over the columns (group, j), and has two products: those of 2*d*group + j, and of d more.
#include "passes/decoder/join_blocks.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/str.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"

namespace lissom::passes {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using kernel::Buffer;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Store;

// The templates for few rows read weights in runs of this many columns.
constexpr int64_t kRun = 32;

// Gives each reduction and lookup indices that no other copy of the expression has.
kernel::Rewrite renaming(const kernel::Block& block, std::string_view suffix, Bindings axes) {
  for (const Expr& node : post_order(block)) {
    if (!node->binds_indices()) continue;
    for (const Dim& index : node->dims) {
      axes[index] = Dim::index(str("{}{}", index.name(), suffix), index.extent());
    }
  }
  return {.dim = [axes = std::move(axes)](const Dim& dim) { return substitute(dim, axes); }};
}

// Makes one kernel of the blocks of several calls.
class Signature {
 public:
  kernel::Block adopt(const Node& call, const kernel::Kernel& kernel) {
    Bindings sizes;
    for (size_t i = 0; i < kernel.sizes.size(); ++i) {
      const Dim& value = call.op.as<Call>()->sizes[i];
      const auto at = static_cast<size_t>(std::ranges::find(values_, value) - values_.begin());
      if (at == values_.size()) {
        values_.push_back(value);
        sizes_.push_back(Dim::symbol(str("s{}", at), kernel.sizes[i].range()));
      }
      sizes[kernel.sizes[i]] = sizes_[at];
    }
    std::unordered_map<Buffer, Buffer> buffers;
    for (size_t i = 0; i < kernel.parameters.size(); ++i) {
      kernel::BufferNode node = *kernel.parameters[i];
      node.shape = substitute(node.shape, sizes);
      node.strides = substitute(node.strides, sizes);
      buffers[kernel.parameters[i]] = parameter(std::move(node), call.operands[i]);
    }
    const kernel::Body body =
        rewrite(kernel.body, {.dim = [&](const Dim& dim) { return substitute(dim, sizes); },
                              .buffer = [&](const Buffer& old) { return buffers.at(old); }});
    return *body[0].as<kernel::Block>();
  }

  Value argument(const Buffer& buffer) const {
    return arguments_[std::ranges::find(parameters_, buffer) - parameters_.begin()];
  }

  JoinedCall finish(std::string name, kernel::Block block) const {
    std::unordered_set<Buffer> used;
    for (const Expr& node : post_order(block)) used.insert(node->buffer);
    for (const Store& store : block.stores) used.insert(store.buffer);
    JoinedCall joined = {{.name = std::move(name), .sizes = sizes_}, values_};
    joined.kernel.body = {std::move(block)};
    for (const Buffer& parameter : parameters_) {
      if (!used.contains(parameter)) continue;
      joined.kernel.parameters.push_back(parameter);
      joined.arguments.push_back(argument(parameter));
    }
    return joined;
  }

 private:
  Buffer parameter(kernel::BufferNode node, Value argument) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (arguments_[i] == argument && parameters_[i]->scope == node.scope) return parameters_[i];
    }
    node.name = str("{}{}", node.scope == kernel::Scope::Output ? "out" : "in", parameters_.size());
    arguments_.push_back(argument);
    return parameters_.emplace_back(std::make_shared<const kernel::BufferNode>(std::move(node)));
  }

  Shape sizes_;
  Shape values_;
  std::vector<Buffer> parameters_;
  std::vector<Value> arguments_;
};

// The block of a matmul that stores [rows..., columns], and those that read its result.
class Joiner {
 public:
  Joiner(const graph::Kernels& kernels, const Node& matmul, Value result,
         std::span<const Node* const> readers)
      : result_(result) {
    const auto adopt = [&](const Node& call) {
      return signature_.adopt(call, kernels.at(call.op.as<Call>()->kernel));
    };
    matmul_ = adopt(matmul);
    for (const Node* reader : readers) readers_.push_back(adopt(*reader));
  }

  std::optional<JoinedCall> join(std::string name, bool keeps_result) {
    const Store& store = matmul_.stores[0];
    const Dim& column = store.indices.back();
    const auto is_plain = [](const Dim& index) { return index == 0 || index.is_symbol(); };
    if (!column.is_symbol() || !column.extent().is_constant() ||
        !std::ranges::all_of(store.indices, is_plain)) {
      return {};
    }
    for (const int64_t distance : distances()) {
      std::optional<kernel::Block> block = join_at(distance, keeps_result);
      if (block) return signature_.finish(std::move(name), *std::move(block));
    }
    return {};
  }

 private:
  bool reads_result(const Expr& node) const {
    return node->kind == ExprKind::Load && signature_.argument(node->buffer) == result_;
  }

  std::vector<Expr> loads_in(const kernel::Block& reader) const {
    std::vector<Expr> loads = post_order(reader);
    std::erase_if(loads, [&](const Expr& node) { return !reads_result(node); });
    return loads;
  }

  // 0 stands for columns that are not paired.
  std::set<int64_t> distances() const {
    std::set<int64_t> found = {0};
    for (const kernel::Block& reader : readers_) {
      const std::vector<Expr> loads = loads_in(reader);
      for (const Expr& load : loads) {
        const Dim apart = load->dims.back() - loads[0]->dims.back();
        if (apart.is_constant() && apart.value() % kRun == 0) found.insert(std::abs(apart.value()));
      }
    }
    return found;
  }

  std::optional<kernel::Block> join_at(int64_t distance, bool keeps_result) {
    const Dim& column = matmul_.stores[0].indices.back();
    const int64_t width = column.extent().value();
    kernel::Block block = {matmul_.axes};
    std::erase(block.axes, column);
    if (distance == 0) {
      columns_ = {block.axes.emplace_back(Dim::index("column", width))};
    } else {
      if (width % (2 * distance) != 0) return {};
      const int64_t groups = width / (2 * distance);
      const Dim group = groups == 1 ? 0 : block.axes.emplace_back(Dim::index("group", groups));
      const Dim first = 2 * distance * group + block.axes.emplace_back(Dim::index("j", distance));
      columns_ = {first, first + distance};
    }
    const std::vector<Store> own = products();
    if (keeps_result) block.stores = own;
    for (const kernel::Block& reader : readers_) {
      const std::vector<Expr> loads = loads_in(reader);
      const auto fits = [&](const Expr& load) { return add_stores(reader, *load, own, block); };
      if (std::ranges::none_of(loads, fits)) return {};
    }
    for (Store statistic : std::span(matmul_.stores).subspan(1)) {
      const kernel::Block copy = at_column(0, {{}, {std::move(statistic)}});
      block.stores.push_back(copy.stores[0]);
    }
    return block;
  }

  // The parts that do not depend on the column, such as the sums of a norm, stay shared.
  kernel::Block at_column(size_t half, kernel::Block part) const {
    const Dim& column = matmul_.stores[0].indices.back();
    Bindings indices = {{column, columns_[half]}};
    std::unordered_map<const kernel::ExprNode*, Expr> copies;
    for (const Expr& node : post_order(part)) {
      if (half == 0 || !node->binds_indices() || !depends_on(node, column)) continue;
      for (const Dim& index : node->dims)
        indices[index] = Dim::index(index.name() + "b", index.extent());
    }
    const auto varies = [&](const Expr& node) {
      return std::ranges::any_of(free_symbols(node),
                                 [&](const Dim& one) { return indices.contains(one); });
    };
    for (const Expr& node : post_order(part)) {
      kernel::ExprNode copy = *node;
      for (Expr& operand : copy.operands) operand = copies.at(operand.get());
      copy.dims = substitute(copy.dims, indices);
      copy.guard = substitute(copy.guard, indices);
      copies[node.get()] = varies(node) ? Expr(copy) : node;
    }
    for (Store& store : part.stores) {
      store = {store.buffer, substitute(store.indices, indices), copies.at(store.value.get()),
               substitute(store.guard, indices)};
    }
    return part;
  }

  std::vector<Store> products() const {
    std::vector<Store> stores;
    stores.reserve(columns_.size());
    for (size_t half = 0; half < columns_.size(); ++half) {
      stores.push_back(at_column(half, {{}, {matmul_.stores[0]}}).stores[0]);
    }
    return stores;
  }

  // The reader's axes at one of the matmul's elements, if the load runs through a range of columns
  // in order. The condition says whether the element lies in that range.
  static std::optional<std::pair<Bindings, Dim>> invert(const kernel::Block& reader,
                                                        const Shape& load, const Shape& element) {
    Bindings axes;
    for (size_t i = 0; i + 1 < load.size(); ++i) {
      if (load[i].is_symbol()) axes[load[i]] = element[i];
    }
    Shape along;
    Shape extents;
    for (const Dim& axis : reader.axes) {
      if (axes.contains(axis)) {
        if (axes.at(axis) == 0 || axis.extent() != axes.at(axis).extent()) return {};
        continue;
      }
      along.push_back(axis);
      extents.push_back(axis.extent());
    }
    const Dim start = load.back() - linearize(along, extents);
    if (!start.is_constant() || !product(extents).is_constant()) return {};
    const Dim position = element.back() - start;
    const Shape place = delinearize(position, extents);
    for (size_t i = 0; i < along.size(); ++i) axes[along[i]] = place[i];
    return std::pair(axes, less_equal(0, position) * less(position, product(extents)));
  }

  bool add_stores(const kernel::Block& reader, const kernel::ExprNode& load,
                  const std::vector<Store>& own, kernel::Block& block) const {
    std::vector<Store> stores;
    for (const Store& element : own) {
      const auto inverse = invert(reader, load.dims, element.indices);
      if (!inverse) return false;
      const auto& [axes, inside] = *inverse;
      if (inside == 0) continue;
      const std::string suffix = str("x{}", block.stores.size() + stores.size());
      Store store =
          rewrite({reader}, renaming(reader, suffix, axes))[0].as<kernel::Block>()->stores[0];
      store.value = with_products(store.value, own, inside);
      if (!store.value) return false;
      store.guard *= inside;
      stores.push_back(std::move(store));
    }
    if (stores.empty()) return false;
    std::ranges::move(stores, std::back_inserter(block.stores));
    return true;
  }

  // Null if the value reads other elements of the result. Its other loads must stay inside their
  // buffers where the condition fails, too.
  Expr with_products(const Expr& value, const std::vector<Store>& own, const Dim& inside) const {
    std::unordered_map<const kernel::ExprNode*, Expr> copies;
    for (const Expr& node : kernel::post_order({&value, 1})) {
      kernel::ExprNode copy = *node;
      for (Expr& operand : copy.operands) operand = copies.at(operand.get());
      if (!reads_result(node)) {
        if (node->kind == ExprKind::Lookup) return {};
        if (node->kind == ExprKind::Load && !is_in_bounds(*node)) copy.guard *= inside;
        copies[node.get()] = Expr(std::move(copy));
        continue;
      }
      Shape at = node->dims;
      at.back() = recombine(at.back());
      const auto found = std::ranges::find(own, at, &Store::indices);
      if (found == own.end()) return {};
      copies[node.get()] = found->value;
    }
    return copies.at(value.get());
  }

  static bool is_in_bounds(const kernel::ExprNode& load) {
    return std::ranges::equal(load.dims, load.buffer->shape, [](const Dim& at, const Dim& size) {
      return prove_nonnegative(at) && prove_less(at, size);
    });
  }

  Value result_;
  Signature signature_;
  kernel::Block matmul_;
  std::vector<kernel::Block> readers_;
  Shape columns_;  // Of the joined block's one or two products.
};

}  // namespace

std::optional<JoinedCall> join_blocks(const graph::Kernels& kernels,
                                      std::span<const Node* const> calls, Value result,
                                      bool keeps_result) {
  return Joiner(kernels, *calls[0], result, calls.subspan(1))
      .join(calls[0]->op.as<Call>()->kernel, keeps_result);
}

}  // namespace lissom::passes
