// The rules of kernels that the constructors of single expressions cannot check: scopes, mostly.

#include "base/error.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

bool is_parameter(Scope scope) { return scope != Scope::Shared && scope != Scope::Local; }
bool only_in_blocks(ExprKind kind) { return kind >= ExprKind::Reduce && kind <= ExprKind::Lookup; }
bool only_in_loops(ExprKind kind) { return kind >= ExprKind::Variable; }

class Verifier {
 public:
  void check(const Kernel& kernel) {
    for (const Dim& size : kernel.sizes) declare(size);
    for (const Buffer& parameter : kernel.parameters) {
      if (!is_parameter(parameter->scope)) fail("{} cannot be a parameter", parameter->name);
      declare(parameter);
    }
    if (const Block* block = kernel.block()) {
      if (!kernel.grid.empty() || kernel.thread != 0) fail("a block has no grid or threads");
      return check_block(*block);
    }
    check_launch(kernel);
    check_body(kernel.body);
  }

  void operator()(const Store& store) {
    use(store.buffer, store.indices);
    const Scope scope = store.buffer->scope;
    if (scope == Scope::Input || scope == Scope::Constant) {
      fail("{} is only for reading", store.buffer->name);
    }
    if (store.value.type().dtype != store.buffer->dtype || store.value.type().lanes < 1) {
      fail("{} holds {}, got {}", store.buffer->name, store.buffer->dtype, store.value.type());
    }
    use(store.guard);
    use(store.count);
    use(store.value);
  }

  void operator()(const Block& /*block*/) { fail("a block must be its kernel's only statement"); }

  void operator()(const Let& let) {
    use(let.value);
    if (let.variable.type() != let.value.type() || let.value.type().lanes < 1) {
      fail("{} is {}, got {}", let.variable->name, let.variable.type(), let.value.type());
    }
    declare(let.variable->name, let.variable.type());
  }

  void operator()(const Bind& bind) {
    use(bind.value);
    if (is_float(bind.value.type().dtype) || bind.value.type().lanes != 1) {
      fail("{} must be bound to a scalar integer, got {}", bind.symbol, bind.value.type());
    }
    declare(bind.symbol);
  }

  void operator()(const Allocate& allocation) {
    const BufferNode& buffer = *allocation.buffer;
    if (is_parameter(buffer.scope)) fail("{} must be shared or local", buffer.name);
    if (buffer.scope == Scope::Local && !product(buffer.shape).is_constant()) {
      fail("the local buffer {} must have a constant size", buffer.name);
    }
    declare(allocation.buffer);
  }

  void operator()(const For& loop) {
    const size_t outer = order_.size();
    declare_index(loop.index);
    if (loop.unrolled && !loop.index.extent().is_constant()) {
      fail("the unrolled loop over {} must have a constant extent", loop.index);
    }
    check_body(loop.body);
    close(outer);
  }

  void operator()(const If& branch) {
    use(branch.condition);
    check_body(branch.then);
    check_body(branch.otherwise);
  }

  void operator()(const Do& effect) {
    if (effect.call->kind != ExprKind::Intrinsic) fail("only an intrinsic has an effect");
    use(effect.call);
  }

 private:
  using Meaning = std::variant<Dim, Buffer, Type>;

  void check_launch(const Kernel& kernel) {
    if (kernel.grid.size() > 3) fail("a grid has at most 3 axes, got {}", kernel.grid.size());
    for (const Dim& index : kernel.grid) declare_index(index);
    if (kernel.thread == 0) return;
    declare_index(kernel.thread);
    if (!kernel.thread.extent().is_constant()) fail("the number of threads must be constant");
    if (kernel.cluster < 1) fail("a cluster has at least one block");
    if (kernel.cluster > 1 &&
        (kernel.grid.empty() || !is_multiple(kernel.grid[0].extent(), kernel.cluster))) {
      fail("the grid is not made of whole clusters of {}", kernel.cluster);
    }
  }

  void check_block(const Block& block) {
    in_block_ = true;
    for (const Dim& axis : block.axes) declare_index(axis);
    for (const Store& store : block.stores) (*this)(store);
    check_extents(block.axes);
    for (const Expr& node : post_order(block)) {
      if (node->kind == ExprKind::Reduce) check_extents(node->dims);
    }
  }

  static void check_extents(const Shape& indices) {
    for (const Dim& index : indices) {
      for (const Dim& symbol : symbols_in(index.extent())) {
        if (symbol.atom()->kind != AtomKind::Index) continue;
        fail("in a block, the extent of {} cannot depend on the index {}; use choose", index,
             symbol);
      }
    }
  }

  void check_body(const Body& body) {
    const size_t outer = order_.size();
    for (const Statement& statement : body) statement.visit(*this);
    close(outer);
  }

  void declare(const std::string& name, Meaning meaning) {
    if (!visible_.emplace(name, std::move(meaning)).second) fail("{} is declared twice", name);
    order_.push_back(name);
  }

  void declare(const Dim& symbol) {
    if (!symbol.is_symbol()) fail("{} is not a symbol", symbol);
    declare(symbol.name(), symbol);
  }

  void declare_index(const Dim& index) {
    if (!index.is_symbol() || index.atom()->kind != AtomKind::Index) {
      fail("{} is not an index", index);
    }
    use(index.extent());
    declare(index);
  }

  void declare(const Buffer& buffer) {
    if (buffer->alignment < 1) fail("{} has the alignment {}", buffer->name, buffer->alignment);
    for (const Dim& size : buffer->shape) use(size);
    for (const Dim& stride : buffer->strides) use(stride);
    declare(buffer->name, buffer);
  }

  void close(size_t outer) {
    for (; order_.size() > outer; order_.pop_back()) visible_.erase(order_.back());
  }

  void use(const std::string& name, const Meaning& meaning) const {
    const auto found = visible_.find(name);
    if (found == visible_.end()) fail("{} is used where it is not declared", name);
    if (found->second != meaning) fail("{} is not what it was declared to be", name);
  }

  void use(const Dim& dim) const {
    for (const Dim& symbol : symbols_in(dim)) use(symbol.name(), symbol);
  }

  void use(const Buffer& buffer, const Shape& indices) const {
    use(buffer->name, buffer);
    if (indices.size() != buffer->shape.size()) {
      fail("{} has {} axes, got {} indices", buffer->name, buffer->shape.size(), indices.size());
    }
    for (const Dim& index : indices) use(index);
  }

  void use(const Expr& value) const {
    for (const Dim& symbol : free_symbols(value)) use(symbol.name(), symbol);
    for (const Expr& node : post_order({&value, 1})) {
      if (in_block_ && (only_in_loops(node->kind) || node.type().lanes != 1)) {
        fail("a block has only scalar arithmetic, loads and reductions");
      }
      if (!in_block_ && only_in_blocks(node->kind)) fail("reduce, choose and lookup need a block");
      if (node->buffer) use(node->buffer->name, node->buffer);
      if (node->kind == ExprKind::Variable) use(node->name, node.type());
    }
  }

  std::unordered_map<std::string, Meaning> visible_;
  std::vector<std::string> order_;
  bool in_block_ = false;
};

}  // namespace

void verify(const Kernel& kernel) {
  with_context("kernel @" + kernel.name, [&] { Verifier().check(kernel); });
}

}  // namespace lissom::kernel
