#include "schedule/late_length.h"

#include <algorithm>

#include "base/error.h"
#include "dim/bounds.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/effects.h"
#include "kernel/intrinsics.h"
#include "kernel/tma.h"
#include "kernel/walk.h"
#include "passes/passes.h"
#include "text/text.h"

namespace lissom::schedule {
namespace {

using graph::Value;
using kernel::Buffer;
using kernel::Expr;
using kernel::Kernel;

void change_stores(kernel::Body& body, const std::function<void(kernel::Store&)>& change) {
  for (kernel::Statement& statement : body) {
    if (auto* store = std::get_if<kernel::Store>(&statement)) change(*store);
    if (auto* loop = std::get_if<kernel::For>(&statement)) change_stores(loop->body, change);
    if (auto* branch = std::get_if<kernel::If>(&statement)) {
      change_stores(branch->then, change);
      change_stores(branch->otherwise, change);
    }
  }
}

// One call, and its kernel as it is when it reads the length itself.
class LateCall {
 public:
  LateCall(Kernel given, const graph::Node& call, const EntrySizes& entry)
      : kernel(std::move(given)),
        sizes(call.op.as<graph::Call>()->sizes),
        past_(entry.past),
        most_past_(entry.capacity - entry.tokens) {
    for (size_t i = 0, count = sizes.size(); i < count; ++i) {
      const Dim size = kernel.sizes[i];
      if (depends_on(sizes[i], past_)) true_sizes_[size] = in_kernel(Dim(sizes[i]));
    }
    for (size_t i = 0; i < call.operands.size(); ++i) {
      takes_storage.push_back(flatten_if_late(kernel.parameters[i], call.operands[i]));
    }
    kernel.body = rewrite(kernel.body, {.dim = [&](const Dim& dim) { return now(dim); }});
    skip_spare_blocks();
    const Buffer length = kernel.parameters.emplace_back(make_buffer(
        "late_length", DType::I32, {1}, kernel::Scope::Input, graph::kStorageAlignment));
    kernel.body.insert(kernel.body.begin(), kernel::Bind{read_, load(length, {0})});
  }

  Kernel kernel;
  Shape sizes;
  std::vector<bool> takes_storage;  // By operand: in the place of a view of it.

 private:
  Dim now(const Dim& dim) const { return substitute(dim, true_sizes_); }

  // The kernel's size that has this value, which becomes one if there is none.
  Dim passed(const Dim& value) {
    const auto at = static_cast<size_t>(std::ranges::find(sizes, value) - sizes.begin());
    if (at < sizes.size()) return kernel.sizes[at];
    sizes.push_back(value);
    return kernel.sizes.emplace_back(Dim::symbol(str("late_size{}", at)));
  }

  Dim in_kernel(const Dim& size) {
    Bindings symbols;
    for (const Dim& symbol : symbols_in(size))
      symbols[symbol] = symbol == past_ ? read_ : passed(symbol);
    return substitute(size, symbols);
  }

  // The launch has the address and the strides of full caches, so the kernel works out the true
  // ones.
  bool flatten_if_late(Buffer& parameter, Value operand) {
    const auto* view = operand.made_by<graph::View>();
    const bool moves = view != nullptr && depends_on(view->offset, past_);
    const auto is_late = [&](const Dim& stride) { return now(stride) != stride; };
    const bool needs_flattening = moves || std::ranges::any_of(parameter->strides, is_late);
    const Buffer old = parameter;
    const auto maps = kernel::tensor_maps(kernel);
    const bool is_mapped = std::ranges::count(maps, old, &kernel::TensorMap::parameter) > 0;
    if ((needs_flattening && (is_mapped || old->is_texture())) ||
        (is_mapped && std::ranges::any_of(old->shape, is_late))) {
      fail("kernel {} needs the layout of {} before it starts", kernel.name, old->name);
    }
    if (!needs_flattening) return false;
    const Dim start = moves ? in_kernel(view->offset) : 0;
    kernel::BufferNode flat = *old;
    flat.shape = {moves ? passed(operand.operand(0).type().count())
                        : kernel::span_of(old->shape, old->strides)};
    flat.strides = {1};
    parameter = std::make_shared<const kernel::BufferNode>(std::move(flat));

    const auto redirect = [&](Buffer& buffer, Shape& indices) {
      if (buffer != old) return;
      indices = {start + offset_in(old, indices)};
      buffer = parameter;
    };
    kernel.body = rewrite(kernel.body, {.expr = [&](const Expr& node) {
                            kernel::ExprNode copy = *node;
                            redirect(copy.buffer, copy.dims);
                            return Expr(std::move(copy));
                          }});
    change_stores(kernel.body,
                  [&](kernel::Store& store) { redirect(store.buffer, store.indices); });
    return moves;
  }

  // A template may split its work more finely for a short cache than for a full one.
  Dim most_blocks(const Dim& extent) {
    const Dim blocks = substitute(extent, bind_sizes(kernel, sizes));
    const Dim most = bounds_of(blocks, past_, {0, most_past_}).most;
    return most == substitute(blocks, {{past_, most_past_}}) ? extent : in_kernel(most);
  }

  // They still wait, or the next kernel could overtake the one before this.
  void skip_spare_blocks() {
    kernel::If branch = {1};
    for (Dim& index : kernel.grid) {
      const Dim own = now(index);
      if (own == index) continue;
      index = Dim::index("late_" + index.name(), most_blocks(index.extent()));
      branch.condition *= less(index, own.extent());
      branch.then.emplace_back(kernel::Bind{own, kernel::size(index)});
    }
    if (branch.then.empty()) return;
    if (runs_intrinsic(kernel, "wait_for_previous")) {
      branch.otherwise.emplace_back(kernel::Do{kernel::intrinsic("wait_for_previous")});
    }
    std::ranges::move(kernel.body, std::back_inserter(branch.then));
    kernel.body = {std::move(branch)};
  }

  Dim past_;
  Dim most_past_;
  Dim read_ = Dim::symbol("late_past");
  Bindings true_sizes_;
};

bool depends_on_past(const graph::Node& call, const Dim& past) {
  const auto is_late = [&](const Dim& size) { return depends_on(size, past); };
  return std::ranges::any_of(call.op.as<graph::Call>()->sizes, is_late) ||
         std::ranges::any_of(call.operands, [&](Value operand) {
           const auto* view = operand.made_by<graph::View>();
           return view != nullptr && is_late(view->offset);
         });
}

void require_room(graph::Builder& build, const Dim& needed, const Bindings& full) {
  const Dim room = substitute(needed, full);
  build.require(less_equal(needed, room), "a size is {} now, and only {} with a full cache",
                {needed, room});
}

// Changes only an alloc or a view.
graph::Op with_full_caches(graph::Builder& build, const graph::Op& op, const Bindings& full) {
  if (const auto* alloc = op.as<graph::Alloc>()) {
    require_room(build, product(alloc->shape), full);
    graph::Alloc roomy = *alloc;
    roomy.shape = substitute(alloc->shape, full);
    return roomy;
  }
  if (const auto* view = op.as<graph::View>()) {
    return graph::View{substitute(view->shape, full), substitute(view->strides, full),
                       substitute(view->offset, full)};
  }
  return op;
}

}  // namespace

void LateLength::apply(graph::Module& module) {
  const Bindings full = {{sizes_.past, sizes_.capacity - sizes_.tokens}};
  graph::Kernels kernels;
  Value length;
  const auto copy = [&](graph::Builder& build, const graph::Node& node,
                        std::vector<Value> operands) {
    if (node.op.on_host()) fail("{} needs the host in the middle of a step", node.origin);
    graph::Op op = with_full_caches(build, node.op, full);
    if (const auto* call = node.op.as<graph::Call>()) {
      const Kernel& kernel = module.kernels.at(call->kernel);
      if (!depends_on_past(node, sizes_.past)) {
        kernels.try_emplace(kernel.name, kernel);
        return results_of(build.add(op, std::move(operands)));
      }
      const Dim shared = kernel::shared_layout(kernel).bytes;
      require_room(build, substitute(shared, bind_sizes(kernel, call->sizes)), full);
      LateCall late(kernel, node, sizes_);
      for (size_t i = 0; i < operands.size(); ++i) {
        if (late.takes_storage[i]) operands[i] = operands[i].operand(0);
      }
      operands.push_back(length);
      const std::string name = str("{}_late{}", kernel.name, names_.size());
      late.kernel.name = names_.try_emplace(text::print(late.kernel), name).first->second;
      op = graph::Call{late.kernel.name, substitute(late.sizes, full)};
      const auto [entry, is_new] = kernels.try_emplace(late.kernel.name, late.kernel);
      if (is_new) kernel::verify(entry->second);
    }
    const graph::Node& made = build.add(op, std::move(operands));
    if (op.as<graph::Input>() != nullptr) length = made.result();  // It is the last of them.
    return results_of(made);
  };
  module.main = passes::remove_dead_code(copy_nodes(module.main, copy));
  module.kernels = std::move(kernels);
}

}  // namespace lissom::schedule
