#include "passes/fuse/block_writer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/origin.h"
#include "kernel/walk.h"

namespace lissom::passes::fusion {

using kernel::Expr;

namespace {

// Drops a cast from a half type: the factor stays as it is stored.
Expr as_stored(const Expr& value) {
  const bool is_widened =
      value->kind == kernel::ExprKind::Cast && is_half(value->operands[0].type().dtype);
  return is_widened && value.type().dtype == DType::F32 ? value->operands[0] : value;
}

bool is_uniform(const Tensor& tensor) {
  for (size_t i = 0; i < tensor.shape().size(); ++i) {
    if (tensor.shape()[i] != 1 && tensor.strides()[i] != 0) return false;
  }
  return tensor.count() > 0;
}

bool looks_up(const graph::Op& op) {
  const auto* call = op.as<graph::KernelCall>();
  if (call == nullptr) return op.as<graph::Gather>() != nullptr;
  return std::ranges::any_of(post_order(*call->definition->block()), [](const Expr& node) {
    return node->kind == kernel::ExprKind::Lookup;
  });
}

// Makes a parameter of each largest part that depends on the graph's sizes alone, and gives those
// parts. Layers that differ only in how their sizes come about then have equal kernels.
Shape abstract_sizes(kernel::Kernel& kernel) {
  Shape parts;
  const AtomRewrite to_parameter = [&](const Dim& atom) -> std::optional<Dim> {
    if (std::ranges::any_of(symbols_in(atom), &Dim::is_index)) return std::nullopt;
    const auto number = static_cast<size_t>(std::ranges::find(parts, atom) - parts.begin());
    if (number == parts.size()) {
      parts.push_back(atom);
      const Range range = atom.range();
      // Bounds that differ from layer to layer would tell equal kernels apart.
      const bool is_size = range.min >= 0 && range.max > INT32_MAX && range.max <= kSizeRange.max;
      kernel.sizes.push_back(Dim::symbol(str("s{}", number), is_size ? kSizeRange : range));
    }
    return kernel.sizes[number];
  };
  const auto renamed = [&](const Dim& dim) { return rewrite_atoms(dim, to_parameter); };
  std::unordered_map<kernel::Buffer, kernel::Buffer> buffers;
  for (kernel::Buffer& parameter : kernel.parameters) {
    kernel::BufferNode node = *parameter;
    for (Dim& size : node.shape) size = renamed(size);
    for (Dim& stride : node.strides) stride = renamed(stride);
    parameter = buffers[parameter] = std::make_shared<const kernel::BufferNode>(std::move(node));
  }
  kernel.body = kernel::rewrite(
      kernel.body,
      {.dim = renamed, .buffer = [&](const kernel::Buffer& old) { return buffers.at(old); }});
  return parts;
}

}  // namespace

// One node's operands, as its meaning reads them.
class BlockWriter::Reader final : public graph::Operands {
 public:
  Reader(BlockWriter& writer, const Node& node) : writer_(writer), node_(node) {}

  int count() const override { return static_cast<int>(node_.operands.size()); }
  const graph::Type& type(int operand) const override { return node_.operands[operand].type(); }
  const graph::Type& result() const override { return node_.results[0]; }

  Expr read(int operand, const Shape& at) override {
    const auto staged = writer_.memory_.staged.find({&node_, operand});
    if (staged != writer_.memory_.staged.end()) return writer_.read_place(staged->second, at);
    return writer_.read(node_.operands[operand], at);
  }

  Expr read_factor(int operand, const Shape& at) override {
    const Expr value = read(operand, at);
    if (!multiplies_matrices(node_)) return as_stored(value);
    const DType own = type(operand).dtype;
    const DType wanted = own == DType::F32 ? writer_.precision_ : own;
    return as_stored(value).type().dtype == wanted ? as_stored(value) : cast(value, wanted);
  }

  Dim new_index(const Dim& extent) override {
    return Dim::index(str("r{}", writer_.indices_++), extent);
  }

 private:
  BlockWriter& writer_;
  const Node& node_;
};

bool BlockWriter::Before::operator()(const Element& a, const Element& b) const {
  const auto place = [](Value value) { return std::pair(value.node->position, value.index); };
  if (a.first != b.first) return place(a.first) < place(b.first);
  return std::ranges::lexicographical_compare(
      a.second, b.second, [](const Dim& x, const Dim& y) { return compare(x, y) < 0; });
}

BlockWriter::BlockWriter(graph::Builder& build, const Decisions& decisions, const Memory& memory,
                         DType precision)
    : build_(build), decisions_(decisions), memory_(memory), precision_(precision) {}

void BlockWriter::write(Value value, const Place& target, graph::Kernels& kernels,
                        std::span<const std::pair<Value, Place>> statistics) && {
  if (value.type().count() == 0) return;
  const Node* anchor = memory_.places.contains(value) ? nullptr : decisions_[value].anchor;
  const Node& subject = anchor != nullptr ? *anchor : *value.node;
  origin_ = subject.origin;
  // The block runs over the anchor's elements, and sends each wherever the epilogue takes it.
  Shape axes = indices_over((anchor != nullptr ? anchor->result() : value).shape(), "i");
  Shape at = axes;
  if (anchor != nullptr) {
    map_epilogue(value, axes);
    at = epilogue_.at(value);
  }
  for (size_t i = 0; i < at.size(); ++i) {
    if (target.strides[i] == 1 && at[i].is_symbol()) minor_index_ = at[i];
  }
  if (subject.op.as<graph::Conv>() != nullptr && anchor != nullptr) minor_index_ = axes[1];

  const Expr element = cast(read(value, at), storage_type(target.storage.dtype()));
  std::vector<kernel::Store> stores = {{parameter(target, kernel::Scope::Output), at, element}};
  for (const auto& [statistic, place] : statistics) {
    Shape row = axes;
    const Dim column = std::exchange(row.back(), 0);
    const Expr number = read(statistic, row);
    stores.push_back({parameter(place, kernel::Scope::Output), row, number, equal(column, 0)});
  }
  std::erase(axes, 0);
  kernel_.body = {kernel::Block{axes, std::move(stores)}};
  const std::string name = str("{}_{}", subject.op.name(), kernels.size());
  kernel_.name = name;
  build_.set_origin(origin_);
  build_.add(graph::Call{name, abstract_sizes(kernel_)}, arguments_);
  kernels.emplace(name, std::move(kernel_));
}

void BlockWriter::map_epilogue(Value value, const Shape& at) {
  if (epilogue_.contains(value)) return;
  const Node* anchor = decisions_[value].anchor;
  Shape index = at;
  for (const Value operand : value.node->operands) {
    if (decisions_[operand].anchor != anchor) continue;
    map_epilogue(operand, at);
    index = epilogue_.at(operand);
  }
  epilogue_[value] = is_rearrangement(*value.node) ? destination(*value.node, index) : index;
}

Expr BlockWriter::read(Value value, const Shape& at) {
  // Going back through a reshape gives the same index again, though not always the same form.
  const auto own = epilogue_.find(value);
  const Shape& index = own != epilogue_.end() ? own->second : at;
  const Node& node = *value.node;
  Expr& element = elements_[{value, index}];
  if (element) return element;
  if (node.op.as<graph::Constant>() != nullptr) return element = read_constant(node, index);
  if (const auto place = memory_.places.find(value); place != memory_.places.end()) {
    return element = read_place(place->second, index);
  }
  // A bad index is reported under the launch's origin, which must name each node that can meet one.
  if (looks_up(node.op) && origin_.find(node.origin) == std::string::npos) {
    origin_.append(graph::kWith).append(node.origin);
  }
  Reader reader(*this, node);
  element = node.op.element(reader, index);
  if (!element) fail("{}: {} cannot be part of a kernel", node.origin, node.op.name());
  return element;
}

Expr BlockWriter::read_place(const Place& place, const Shape& at) {
  const bool is_constant = place.storage.made_by<graph::Constant>() != nullptr;
  kernel::Buffer& buffer = buffers_[&place];
  if (!buffer)
    buffer = parameter(place, is_constant ? kernel::Scope::Constant : kernel::Scope::Input);
  return cast(load(buffer, at), compute_type(buffer->dtype));
}

// A constant can have any layout, so it gets the one that suits this kernel's vectors.
Expr BlockWriter::read_constant(const Node& node, Shape at) {
  const Tensor& tensor = node.op.as<graph::Constant>()->value;
  if (is_uniform(tensor)) return first_element(tensor);
  Tensor::Sizes shape = tensor.shape();
  Tensor::Sizes strides = tensor.strides();
  const auto found = minor_index_.is_symbol() ? std::ranges::find(at, minor_index_) : at.end();
  const int minor = static_cast<int>(std::min(found, at.end() - 1) - at.begin());
  if (found != at.end()) {
    const auto to_back = [&](auto& list) {
      std::rotate(list.begin() + minor, list.begin() + minor + 1, list.end());
    };
    to_back(shape), to_back(strides), to_back(at);
  }
  const auto [entry, is_new] = constants_.try_emplace({&node, minor});
  if (is_new) {
    const Value storage = build_(graph::Constant{tensor.view(shape, strides)});
    entry->second = {storage, storage.shape(), row_major_strides(storage.shape())};
  }
  return read_place(entry->second, at);
}

kernel::Buffer BlockWriter::parameter(const Place& place, kernel::Scope scope) {
  const bool is_whole = place.offset == 0 && place.shape == place.storage.shape() &&
                        place.strides == row_major_strides(place.shape);
  arguments_.push_back(
      is_whole ? place.storage
               : build_(graph::View{place.shape, place.strides, place.offset}, {place.storage}));
  const DType dtype = storage_type(place.storage.dtype());
  const auto alignment = static_cast<int>(
      std::gcd<int64_t>(graph::kStorageAlignment, known_factor(place.offset * size_of(dtype))));
  const auto is_output = [](const kernel::Buffer& other) {
    return other->scope == kernel::Scope::Output;
  };
  std::string name = scope == kernel::Scope::Output  ? "out"
                     : scope == kernel::Scope::Input ? "in"
                                                     : "w";
  if (name != "out" || std::ranges::any_of(kernel_.parameters, is_output)) {
    name += std::to_string(kernel_.parameters.size());
  }
  return kernel_.parameters.emplace_back(
      kernel::make_buffer(name, dtype, place.shape, scope, alignment, place.strides));
}

}  // namespace lissom::passes::fusion
