// The rules of kernels that the constructors of single expressions cannot check: scopes, mostly.
#include "kernel/verify.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "kernel/texture.h"
#include "kernel/tiles.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

constexpr int kLargestAlignment = 1024;
constexpr int kSwizzledPiece = 16;  // Bytes.

bool is_spread(Scope scope) { return scope == Scope::Fragment || scope == Scope::Tensor; }
bool only_in_blocks(ExprKind kind) { return kind >= ExprKind::Reduce && kind <= ExprKind::Lookup; }
bool only_in_loops(ExprKind kind) { return kind >= ExprKind::Variable; }

void check_element_type(DType dtype) {
  if (is_coded(dtype)) fail("kernels see {} as {}", dtype, storage_type(dtype));
}

void check_swizzle(const BufferNode& buffer) {
  if (buffer.scope != Scope::Shared) fail("only a shared buffer can be swizzled");
  if (buffer.swizzle != 32 && buffer.swizzle != 64 && buffer.swizzle != 128) {
    fail("a swizzle is of 32, 64 or 128 bytes, not {}", buffer.swizzle);
  }
  const size_t rank = buffer.shape.size();
  if (rank < 2 || buffer.shape.back() * size_of(buffer.dtype) != buffer.swizzle ||
      !is_multiple(buffer.shape[rank - 2], 8)) {
    fail("{} must have a multiple of 8 rows of {} bytes for its swizzle", buffer.name,
         buffer.swizzle);
  }
  if (buffer.alignment < 8 * buffer.swizzle) {
    fail("{} must be aligned to {} bytes for its swizzle", buffer.name, 8 * buffer.swizzle);
  }
}

void check_lanes(const Buffer& buffer, const Shape& indices, int lanes, const Dim& count) {
  if (prove_less(count, 0) || prove_less(lanes, count)) {
    fail("the count {} is not between 0 and the {} lanes", count, lanes);
  }
  if (buffer->swizzle == 0 || lanes == 1) return;
  if (kSwizzledPiece % (lanes * size_of(buffer->dtype)) != 0 ||
      !is_multiple(indices.back(), lanes)) {
    fail("a vector in the swizzled {} must be aligned, and of at most {} bytes", buffer->name,
         kSwizzledPiece);
  }
}

void check_extents(const Shape& indices) {
  for (const Dim& index : indices) {
    for (const Dim& symbol : symbols_in(index.extent())) {
      if (!symbol.is_index()) continue;
      fail("in a block, the extent of {} cannot depend on the index {}; use choose", index, symbol);
    }
  }
}

// The indices of reductions and lookups. Each is bound by one node, and is seen only inside it.
class InnerIndices {
 public:
  explicit InnerIndices(const Block& block) : axes_(block.axes) {}

  void check(const Expr& root) {
    const std::vector<Expr> nodes = post_order({&root, 1});
    for (const Expr& node : nodes) {
      if (node->binds_indices() && !open_.contains(node.get())) bind(node);
    }
    if (bound_.empty()) return;
    for (const Expr& node : nodes) open_[node.get()] = open_in(node);
    const Shape& escaped = open_.at(root.get());
    if (!escaped.empty()) fail("{} is used outside the reduce or lookup that binds it", escaped[0]);
  }

 private:
  void bind(const Expr& node) {
    if (node->kind == ExprKind::Reduce) check_extents(node->dims);
    for (const Dim& index : node->dims) {
      if (bound_.insert(index).second && std::ranges::count(axes_, index) == 0) continue;
      fail("{} is bound twice; each reduce or lookup needs indices of its own", index);
    }
  }

  Shape open_in(const Expr& node) const {
    Shape open;
    const auto add = [&](const Dim& index) {
      if (bound_.contains(index) && std::ranges::count(open, index) == 0) open.push_back(index);
    };
    for (const Expr& operand : node->operands) std::ranges::for_each(open_.at(operand.get()), add);
    for (const Dim& dim : node->dims) {
      if (node->binds_indices()) std::erase(open, dim);
      std::ranges::for_each(symbols_in(node->binds_indices() ? dim.extent() : dim), add);
    }
    if (node->kind == ExprKind::Lookup)
      std::ranges::for_each(open_.at(node->operands[0].get()), add);
    std::ranges::for_each(symbols_in(node->guard), add);
    return open;
  }

  const Shape& axes_;
  std::unordered_set<Dim> bound_;
  std::unordered_map<const ExprNode*, Shape> open_;
};

// Points run in any order, and a template may keep partial sums where the results will be.
void check_reads_of_outputs(const Block& block, const Store& store) {
  const auto is_reduction = [](const Expr& node) { return node->kind == ExprKind::Reduce; };
  for (const Expr& node : post_order({&store.value, 1})) {
    if (!node->buffer || node->buffer->scope != Scope::Output) continue;
    const std::string& name = node->buffer->name;
    if (!node->buffer->is_inout) fail("a block cannot read its output {}", name);
    if (node->buffer != store.buffer || node->dims != store.indices ||
        std::ranges::count(block.stores, store.buffer, &Store::buffer) > 1) {
      fail("a block can read {} only in its one store to it, and at the same index", name);
    }
    if (std::ranges::any_of(post_order(block), is_reduction)) {
      fail("a block that reduces cannot read the inout {}; make it an input and an output", name);
    }
  }
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel) {}

  int part() const { return part_; }

  void check() {
    for (const Dim& size : kernel_.sizes) size.is_index() ? declare_index(size) : declare(size);
    for (const Buffer& parameter : kernel_.parameters) {
      ++part_;
      if (!parameter->is_parameter()) fail("{} cannot be a parameter", parameter->name);
      declare(parameter);
    }
    ++part_;
    check_launch();
    check_body(kernel_.body);
  }

  void operator()(const Store& store) {
    use(store.buffer, store.indices);
    if (store.buffer->is_read_only()) fail("{} is only for reading", store.buffer->name);
    if (store.value.type().dtype != store.buffer->dtype || store.value.type().lanes < 1) {
      fail("{} holds {}, got {}", store.buffer->name, store.buffer->dtype, store.value.type());
    }
    check_access(store.buffer, store.indices, store.value.type().lanes, store.count);
    if (store.buffer->is_texture() && level_ != Level::Block)
      check_texel_store(*store.buffer, store.indices, store.value.type().lanes);
    use(store.guard);
    use(store.count);
    use(store.value);
  }

  void operator()(const Block& block) {
    const size_t outer = order_.size();
    level_ = kernel_.block() != nullptr ? Level::Block : Level::Tile;
    if (block.stores.empty()) fail("a block must store something");
    for (const Dim& axis : block.axes) declare_index(axis);
    check_extents(block.axes);
    InnerIndices inner(block);
    for (const Store& store : block.stores) {
      ++part_;
      inner.check(store.value);
      (*this)(store);
      if (level_ == Level::Block) check_reads_of_outputs(block, store);
    }
    level_ = Level::Loops;
    close(outer);
  }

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
    if (buffer.is_parameter()) fail("{} must be shared or local", buffer.name);
    if (buffer.scope != Scope::Shared && !product(buffer.shape).is_constant()) {
      fail("the local buffer {} must have a constant size", buffer.name);
    }
    if (is_spread(buffer.scope) && (buffer.shape.size() != 2 || buffer.dtype != DType::F32)) {
      fail("{} must be a matrix of f32", buffer.name);
    }
    if (buffer.strides != row_major_strides(buffer.shape)) {
      fail("{} must be row-major; to pad its rows, make them longer", buffer.name);
    }
    for (const Dim& size : buffer.shape) expect_known_at_launch(size);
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
  enum class Level : uint8_t { Loops, Tile, Block };  // A tile is a block among loops.

  void check_launch() {
    if (kernel_.grid.size() > 3) fail("a grid has at most 3 axes, got {}", kernel_.grid.size());
    for (const Dim& index : kernel_.grid) {
      declare_index(index);
      expect_known_at_launch(index.extent());
    }
    if (kernel_.thread == 0) {
      if (kernel_.cluster != 1) fail("a cluster needs threads");
      return;
    }
    declare_index(kernel_.thread);
    if (!kernel_.thread.extent().is_constant()) fail("the number of threads must be constant");
    if (kernel_.thread.extent().value() < 1) fail("a block has at least one thread");
    if (kernel_.cluster < 1) fail("a cluster has at least one block");
    if (kernel_.cluster > 1 &&
        (kernel_.grid.empty() || !is_multiple(kernel_.grid[0].extent(), kernel_.cluster))) {
      fail("the grid is not made of whole clusters of {}", kernel_.cluster);
    }
  }

  void expect_known_at_launch(const Dim& size) const {
    for (const Dim& symbol : symbols_in(size)) {
      if (std::ranges::count(kernel_.sizes, symbol) > 0) continue;
      fail("{} is needed to launch the kernel, so it cannot depend on {}", size, symbol);
    }
  }

  void check_body(const Body& body) {
    const size_t outer = order_.size();
    for (const Statement& statement : body) {
      ++part_;
      statement.visit(*this);
    }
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
    if (!index.is_index()) fail("{} is not an index", index);
    use(index.extent());
    declare(index);
  }

  void declare(const Buffer& buffer) {
    check_element_type(buffer->dtype);
    if (!std::has_single_bit<unsigned>(buffer->alignment) ||
        buffer->alignment > kLargestAlignment) {
      fail("{} has the alignment {}, which is no power of two up to {}", buffer->name,
           buffer->alignment, kLargestAlignment);
    }
    for (const Dim& size : buffer->shape) use(size);
    for (const Dim& stride : buffer->strides) use(stride);
    if (buffer->swizzle != 0) check_swizzle(*buffer);
    if (buffer->is_texture()) check_texture_parameter(*buffer);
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
    require_indices(buffer, indices);
    for (const Dim& index : indices) use(index);
  }

  void use(const Expr& value) const {
    if (value->kind == ExprKind::Address) fail("only an intrinsic takes an address");
    for (const Dim& symbol : free_symbols(value)) use(symbol.name(), symbol);
    for (const Expr& node : post_order({&value, 1})) {
      check_level(node);
      check_operands(node);
      check_element_type(node.type().dtype);
      if (node->buffer) use(node->buffer->name, node->buffer);
      if (node->kind == ExprKind::Variable) use(node->name, node.type());
      if (node->kind == ExprKind::Load) {
        check_access(node->buffer, node->dims, node.type().lanes, node->count);
        if (node->buffer->is_texture())
          check_texel_load(*node->buffer, node->dims, node.type().lanes);
      }
    }
  }

  void check_level(const Expr& node) const {
    const bool is_named = level_ == Level::Tile && node->kind == ExprKind::Variable;
    if (level_ != Level::Loops &&
        ((only_in_loops(node->kind) && !is_named) || node.type().lanes != 1)) {
      fail("a block has only scalar arithmetic, loads and reductions");
    }
    if (level_ != Level::Block && only_in_blocks(node->kind)) {
      fail("reduce, choose and lookup need a block that is its kernel's only statement");
    }
  }

  static void check_operands(const Expr& node) {
    for (const Expr& operand : node->operands) {
      if (operand.type().lanes < 1) fail("{} gives no value", operand->name);
      if (operand->kind != ExprKind::Address) continue;
      if (node->kind != ExprKind::Intrinsic) fail("only an intrinsic takes an address");
      if (is_spread(operand->buffer->scope) && !is_tile_operation(node->name)) {
        fail("only a tile operation takes an address in {}", operand->buffer->name);
      }
    }
  }

  void check_access(const Buffer& buffer, const Shape& indices, int lanes, const Dim& count) const {
    if (level_ != Level::Loops && count != 1) fail("a block has no vectors, and so no count");
    if (buffer->scope == Scope::Tensor || (is_spread(buffer->scope) && level_ != Level::Tile)) {
      fail("no one thread has the elements of {}; use a tile operation", buffer->name);
    }
    check_lanes(buffer, indices, lanes, count);
  }

  const Kernel& kernel_;
  std::unordered_map<std::string, Meaning> visible_;
  std::vector<std::string> order_;
  Level level_ = Level::Loops;
  int part_ = 0;
};

}  // namespace

void verify(const Kernel& kernel) {
  Verifier verifier(kernel);
  try {
    verifier.check();
  } catch (const Error& error) {
    throw RuleError(str("kernel @{}: {}", kernel.name, error.what()), verifier.part());
  }
}

}  // namespace lissom::kernel
