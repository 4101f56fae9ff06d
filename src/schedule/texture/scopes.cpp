#include "schedule/texture/scopes.h"

#include <algorithm>
#include <numeric>

#include "base/str.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/placement.h"
#include "kernel/walk.h"
#include "passes/decoder/entry.h"
#include "passes/passes.h"
#include "schedule/texture/layout.h"
#include "schedule/texture/texels.h"

namespace lissom::schedule::texture {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using kernel::Buffer;
using kernel::Expr;
using kernel::Kernel;
using kernel::Scope;

// Without the axes of size 1 that follow the channels.
Shape array_of(Value storage) {
  Shape shape = storage.shape();
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

Shape strides_of(Value operand) {
  const auto* view = operand.made_by<graph::View>();
  return view != nullptr ? view->strides : row_major_strides(operand.shape());
}

std::optional<Mapping> mapping_of(Value operand) {
  const auto* view = operand.made_by<graph::View>();
  return Mapping::find(array_of(storage_of(operand)), operand.shape(), strides_of(operand),
                       view != nullptr ? view->offset : 0);
}

// A call of a block that may be changed.
struct Site {
  Kernel* kernel = nullptr;
  bool is_contraction = false;
  bool is_window = false;
  bool reduces = false;
  std::vector<Expr> factors;  // The loads in the reduction of a contraction or a window.

  bool wants_textures() const { return is_contraction || is_window; }

  // Long reductions and attention are better served by the templates that write buffers.
  bool fills_texels(const Buffer& output, const Mapping& mapping, int lanes) const {
    const kernel::Block& block = *kernel->block();
    if (block.stores.size() != 1 || (reduces && !wants_textures())) return false;
    const kernel::Store& store = block.stores[0];
    return store.buffer == output && store.guard == 1 &&
           texel_axis(block.axes, mapping.texture_indices(*output, store.indices, lanes), lanes);
  }
};

Site site_of(Kernel& kernel) {
  const kernel::Block& block = *kernel.block();
  const auto is_reduction = [](const Expr& node) { return node->kind == kernel::ExprKind::Reduce; };
  Site site = {&kernel, find_contraction(block).has_value(), is_window(block),
               std::ranges::any_of(post_order(block), is_reduction)};
  if (site.wants_textures()) site.factors = kernel::post_order(outer_reductions(block));
  std::erase_if(site.factors, [](const Expr& node) { return !node->buffer; });
  return site;
}

// Whether the loads go through the parameter's axis a texel at a time.
bool reads_texels(const Site& site, const Buffer& parameter, int axis, int lanes) {
  return std::ranges::any_of(site.factors, [&](const Expr& load) {
    if (load->buffer != parameter) return false;
    Shape indices = symbols_in(load->dims[axis]);
    std::erase_if(indices, [](const Dim& symbol) { return !symbol.is_index(); });
    return texel_axis(indices, {load->dims[axis] % lanes}, lanes).has_value();
  });
}

// A kernel with the sizes of `reader` that copies one of its parameters into a texture.
Kernel copy_kernel(const Kernel& reader, const Buffer& source, const Mapping& mapping, int lanes) {
  const Buffer target =
      kernel::make_buffer("texture", source->dtype, source->shape, Scope::Output, 16);
  kernel::BufferNode input = *source;
  input.name = "buffer";
  const auto from = std::make_shared<const kernel::BufferNode>(std::move(input));
  const Shape at = indices_over(source->shape, "copy");
  Shape axes = at;
  std::erase(axes, 0);
  Kernel copy = {.parameters = {from, target}, .sizes = reader.sizes};
  copy.body = {kernel::Block{axes, {{target, at, kernel::load(from, at)}}}};
  make_texture(copy, 1, mapping, lanes);
  return copy;
}

class Chooser {
 public:
  Chooser(const graph::Function& function, graph::Kernels& kernels,
          const std::map<std::string, int>& calls)
      : function_(function), kernels_(kernels), entry_(passes::entry_sizes(function)) {
    int stretch = 0;
    for (const auto& node : function.nodes) {
      if (ends_stretch(*node)) ++stretch;
      stretches_.push_back(stretch);
      if (const auto* call = node->op.as<Call>(); call != nullptr && calls.at(call->kernel) == 1)
        note_site(*node, *call);
      if (node->op.as<graph::View>() != nullptr) continue;
      for (size_t i = 0; i < node->operands.size(); ++i)
        uses_[storage_of(node->operands[i])].emplace_back(node.get(), i);
    }
    for (const graph::Output& output : function.outputs) uses_.erase(storage_of(output.value));
    for (const auto& node : function.nodes) {
      if (node->op.as<graph::Alloc>() == nullptr || !uses_.contains(node->result())) continue;
      if (const int lanes = lanes_for(node->result()); lanes > 0) lanes_[node->result()] = lanes;
    }
  }

  graph::Function rewrite() {
    return copy_nodes(
        function_, [&](graph::Builder& build, const Node& node, std::vector<Value> operands) {
          if (sites_.contains(&node)) return results_of(call(build, node, std::move(operands)));
          // Another kernel may update what was copied, and no texture outlives its stretch.
          if (node.op.as<Call>() != nullptr || ends_stretch(node)) copies_.clear();
          if (node.results.size() == 1 && lanes_.contains(storage_of(node.result()))) {
            if (node.op.as<graph::View>() != nullptr) return operands;
            const Value value = node.result();
            return std::vector{allocate(build, value.dtype(), array_of(value), lanes_.at(value))};
          }
          return results_of(build.add(node.op, std::move(operands)));
        });
  }

 private:
  using Use = std::pair<const Node*, size_t>;

  bool ends_stretch(const Node& node) const {
    if (const auto* call = node.op.as<Call>())
      return placement_of_call(node, kernels_.at(call->kernel)) == DeviceKind::Cpu;
    return node.op.on_host() ||
           (!node.results.empty() && node.results[0].device == DeviceKind::Cpu);
  }

  void note_site(const Node& node, const Call& call) {
    Kernel& kernel = kernels_.at(call.kernel);
    if (kernel.block() == nullptr || ends_stretch(node)) return;
    const Bindings sizes = bind_sizes(kernel, call.sizes);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const kernel::BufferNode& parameter = *kernel.parameters[i];
      if (parameter.is_inout || parameter.is_texture() ||
          substitute(parameter.shape, sizes) != node.operands[i].shape())
        return;
    }
    sites_[&node] = site_of(kernel);
  }

  // A decoder's kernels learn the length of its caches only when they run, too late for an image.
  bool grows(Value value) const {
    const auto* view = value.made_by<graph::View>();
    const auto is_late = [&](const Dim& size) { return entry_ && depends_on(size, entry_->past); };
    return std::ranges::any_of(value.shape(), is_late) ||
           (view != nullptr && is_late(view->offset));
  }

  // 0 if the value stays in a buffer.
  int lanes_for(Value storage) const {
    if (grows(storage)) return 0;
    const std::vector<Use>& uses = uses_.at(storage);
    const auto is_within_reach = [&](const Use& use) {
      return sites_.contains(use.first) &&
             stretches_[use.first->position] == stretches_[storage.node->position];
    };
    const auto wants = [&](const Use& use) { return sites_.at(use.first).wants_textures(); };
    if (!std::ranges::all_of(uses, is_within_reach) || std::ranges::none_of(uses, wants)) return 0;
    for (const int lanes : possible_lanes(storage.dtype(), array_of(storage))) {
      if (std::ranges::all_of(uses, [&](const Use& use) { return suits(use, uses, lanes); }))
        return lanes;
    }
    return 0;
  }

  // No kernel can both read and write one texture, be it in different parts.
  bool suits(const Use& use, const std::vector<Use>& all, int lanes) const {
    const auto& [node, position] = use;
    const std::optional<Mapping> mapping = mapping_of(node->operands[position]);
    if (!mapping) return false;
    const Site& site = sites_.at(node);
    const Buffer& parameter = site.kernel->parameters[position];
    return parameter->scope != Scope::Output || (std::ranges::count(all, node, &Use::first) == 1 &&
                                                 site.fills_texels(parameter, *mapping, lanes));
  }

  static Value allocate(graph::Builder& build, DType dtype, const Shape& array, int lanes) {
    return build(graph::Alloc{
        .dtype = dtype, .shape = texture_shape(array, lanes), .scope = MemoryScope::Texture});
  }

  const Node& call(graph::Builder& build, const Node& node, std::vector<Value> operands) {
    const Site& site = sites_.at(&node);
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value operand = node.operands[i];
      const Scope scope = site.kernel->parameters[i]->scope;
      const auto found = lanes_.find(storage_of(operand));
      const std::optional<Mapping> mapping =
          found != lanes_.end() ? mapping_of(operand) : std::nullopt;
      if (mapping) {
        make_texture(*site.kernel, i, *mapping, found->second);
      } else if (scope == Scope::Output) {
        copies_.erase(storage_of(operand));
      } else if (scope == Scope::Input || !site.is_contraction) {
        // A contraction packs its weights itself.
        operands[i] = move_factor(build, node, i, operands[i]);
      }
    }
    return build.add(node.op, std::move(operands));
  }

  // Gives the texture that takes the place of an operand in a buffer, or else that operand.
  Value move_factor(graph::Builder& build, const Node& node, size_t position, Value operand) {
    const Site& site = sites_.at(&node);
    const Shape strides = strides_of(operand);
    int minor = operand.rank() - 1;
    while (minor >= 0 && (strides[minor] != 1 || operand.shape()[minor] == 1)) --minor;
    if (minor < 0 || grows(operand)) return operand;
    const std::vector<int> widths =
        possible_lanes(operand.dtype(), {operand.type().count(), operand.shape()[minor]});
    const Buffer parameter = site.kernel->parameters[position];
    if (widths.empty() || !reads_texels(site, parameter, minor, widths[0])) return operand;

    std::vector<int> order(operand.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + minor, order.begin() + minor + 1, order.end());
    const Mapping mapping = Mapping::in_order(order, operand.shape()[minor].value());
    const Shape array = mapping.array_shape(operand.shape());
    make_texture(*site.kernel, position, mapping, widths[0]);
    if (const auto* constant = operand.made_by<graph::Constant>();
        constant != nullptr && parameter->scope == Scope::Constant) {
      return build(as_texture(constant->value, texture_shape(array, widths[0])));
    }
    const Value original = node.operands[position];
    std::vector<Copy>& copies = copies_[storage_of(original)];
    for (const Copy& copy : copies) {
      if (copy.source == original ||
          (original.made_by<graph::View>() != nullptr && copy.source.node->op == original.node->op))
        return copy.texture;
    }
    const Value texture = allocate(build, operand.dtype(), array, widths[0]);
    build.add(Call{add(copy_kernel(*site.kernel, parameter, mapping, widths[0])),
                   node.op.as<Call>()->sizes},
              {operand, texture});
    copies.push_back({original, texture});
    return texture;
  }

  static graph::Constant as_texture(const Tensor& tensor, const Shape& shape) {
    Tensor::Sizes sizes(shape.size());
    std::ranges::transform(shape, sizes.begin(), &Dim::value);
    return {tensor.reshaped(sizes), MemoryScope::Texture};
  }

  std::string add(Kernel kernel) {
    for (size_t number = kernels_.size(); kernel.name.empty() || kernels_.contains(kernel.name);
         ++number) {
      kernel.name = str("to_texture_{}", number);
    }
    const std::string name = kernel.name;
    return kernels_.emplace(name, std::move(kernel)).first->first;
  }

  struct Copy {
    Value source;
    Value texture;
  };

  const graph::Function& function_;
  graph::Kernels& kernels_;
  std::optional<EntrySizes> entry_;
  std::vector<int> stretches_;  // By a node's position.
  std::unordered_map<const Node*, Site> sites_;
  std::unordered_map<Value, std::vector<Use>> uses_;     // Of storage that the caller does not get.
  std::unordered_map<Value, int> lanes_;                 // Of the allocs that become textures.
  std::unordered_map<Value, std::vector<Copy>> copies_;  // By the storage that they were made of.
};

}  // namespace

void choose_scopes(graph::Module& module) {
  const auto calls = count_calls(module.main);
  module.main = graph::apply_everywhere(module.main, [&](const graph::Function& function) {
    return passes::remove_dead_code(Chooser(function, module.kernels, calls).rewrite());
  });
}

}  // namespace lissom::schedule::texture
