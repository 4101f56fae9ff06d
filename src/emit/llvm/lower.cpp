#include "emit/llvm/lower.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/error.h"
#include "dim/analysis.h"
#include "emit/llvm/arithmetic.h"
#include "emit/llvm/dims.h"
#include "emit/llvm/memory.h"
#include "emit/llvm/products.h"
#include "emit/llvm/vector_math.h"

namespace lissom::emit::llvm {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Scope;
using kernel::Type;

// A kernel runs on its caller's thread too, whose stack may be small.
constexpr int64_t kMostLocalBytes = 128 << 10;

// A guarded load that steps this far needs as many zeros in the image.
constexpr int64_t kMostInnerStep = 4096;

// How many elements a Local buffer spans.
int64_t local_extent(const Buffer& buffer) {
  Shape last;
  for (const Dim& size : buffer->shape) last.push_back(size - 1);
  const std::optional<int64_t> extent = (kernel::offset_in(buffer, last) + 1).constant();
  if (!extent) fail("the local buffer {} has no constant size", buffer->name);
  return std::max<int64_t>(*extent, 0);
}

class Lowering {
 public:
  Lowering(const kernel::Kernel& kernel, const kernel::Target& target, const Code& code)
      : kernel_(kernel), code_(code), dims_(code), products_(code, target) {}

  void run() {
    read_arguments();
    products_.enter(kernel_);
    code_.loop(code_.argument(1), code_.argument(2), [&](Value task) {
      task_ = task;
      dims_.nested([&] {
        bind_grid(task);
        lower(kernel_.body);
      });
    });
    products_.leave();
    LLVMBuildRetVoid(code_.builder());
  }

 private:
  Value argument(size_t position, LLVMTypeRef type) const {
    Value address =
        code_.advance(code_.argument(0), DType::I64, code_.integer(static_cast<int64_t>(position)));
    return LLVMBuildLoad2(code_.builder(), type, address, "");
  }

  void read_arguments() {
    size_t next = 0;
    for (const Buffer& buffer : kernel_.parameters) {
      bases_[buffer] = argument(next++, code_.pointer_type());
    }
    for (const Dim& size : kernel_.sizes) {
      dims_.bind(size, argument(next++, code_.type({DType::I64})));
    }
    status_address_ = argument(next++, code_.pointer_type());
    bad_index_status_ = argument(next, code_.type({DType::I32}));
    for (const auto& [buffer, offset] : kernel::shared_layout(kernel_).offsets) {
      bases_[buffer] = dims_.address(code_.argument(3), DType::U8, offset);
    }
  }

  // A launch with an empty grid has no tasks, so no extent is zero here.
  void bind_grid(Value task) {
    for (size_t axis = 0; axis + 1 < kernel_.grid.size(); ++axis) {
      Value extent = dims_.value(max(kernel_.grid[axis].extent(), 1));
      dims_.bind(kernel_.grid[axis], code_.divide(false, task, extent));
      task = code_.divide(true, task, extent);
    }
    if (!kernel_.grid.empty()) dims_.bind(kernel_.grid.back(), task);
  }

  void lower(const kernel::Body& body) {
    for (const kernel::Statement& statement : body) {
      computed_.clear();
      statement.visit([&](const auto& each) { this->write(each); });
    }
  }

  void write(const kernel::Store& store) {
    Value stored = value(store.value);
    llvm::store(code_,
                access(store.buffer, store.indices, store.value.type(), store.guard, store.count),
                stored);
  }

  void write(const kernel::Block& /*block*/) const {
    bug("the kernel {} has not been scheduled", kernel_.name);
  }

  void write(const kernel::Let& let) { variables_[let.variable->name] = value(let.value); }

  void write(const kernel::Bind& bind) {
    dims_.bind(bind.symbol, cast(code_, value(bind.value), bind.value.type(), DType::I64));
  }

  void write(const kernel::Allocate& allocate) {
    const Buffer& buffer = allocate.buffer;
    if (bases_.contains(buffer)) return;  // It is Shared, or its loop is being unrolled.
    const int64_t extent = local_extent(buffer);
    local_bytes_ += extent * size_of(buffer->dtype);
    if (local_bytes_ > kMostLocalBytes) {
      fail("its local buffers take more than {} bytes; make {} shared", kMostLocalBytes,
           buffer->name);
    }
    bases_[buffer] = code_.stack(stored_type(buffer->dtype), extent, buffer->alignment);
  }

  void write(const kernel::For& loop) {
    const auto step = [&](Value index) {
      dims_.nested([&] {
        dims_.bind(loop.index, index);
        lower(loop.body);
      });
    };
    open_loops_.push_back(loop.index);
    if (loop.unrolled) {
      for (int64_t i = 0; i < loop.index.extent().value(); ++i) step(code_.integer(i));
    } else {
      code_.loop(code_.integer(0), dims_.value(loop.index.extent()), step);
    }
    open_loops_.pop_back();
  }

  void write(const kernel::If& branch) {
    const auto arm = [&](const kernel::Body& body) -> std::function<void()> {
      return [&] { dims_.nested([&] { lower(body); }); };
    };
    code_.when(dims_.condition(branch.condition), arm(branch.then),
               branch.otherwise.empty() ? nullptr : arm(branch.otherwise));
  }

  void write(const kernel::Do& action) { value(action.call); }

  Value address(const Buffer& buffer, const Dim& offset) {
    return dims_.address(bases_.at(buffer), stored_type(buffer->dtype), offset);
  }

  // The part of an offset that the innermost loops add while the guard stays the same.
  Dim inner_step(const Dim& offset, const Dim& guard) const {
    Dim step = 0;
    if (guard.is_constant()) return step;
    for (const Dim& index : std::views::reverse(open_loops_)) {
      if (depends_on(guard, index) || !index.extent().is_constant()) break;
      const int64_t stride = stride_of(offset, index).value_or(-1).constant().value_or(-1);
      if (stride < 0 || (step + stride * index).range().max > kMostInnerStep) break;
      step += stride * index;
    }
    return step;
  }

  Access access(const Buffer& buffer, const Shape& indices, Type type, const Dim& guard,
                const Dim& count) {
    const Dim offset = kernel::offset_in(buffer, indices);
    const int64_t element = size_of(buffer->dtype);
    const int64_t aligned_elements = std::max<int64_t>(buffer->alignment / element, 1);
    const Dim step = inner_step(offset, guard);
    return {
        .base = address(buffer, offset - step),
        .step = dims_.value(step),
        .most_step = step.range().max,
        .type = type,
        .alignment = static_cast<int>(std::gcd(aligned_elements, known_factor(offset)) * element),
        .guard = dims_.condition(guard),
        .count = dims_.value(count),
        .is_read_only = buffer->is_read_only(),
        .is_harmless = buffer->scope == Scope::Local && prove_nonnegative(offset) &&
                       prove_nonnegative(local_extent(buffer) - offset - type.lanes)};
  }

  Value value(const Expr& node) {
    if (const auto known = computed_.find(node.get()); known != computed_.end()) {
      return known->second.second;
    }
    Value result = compute(node);
    computed_[node.get()] = {node, result};
    return result;
  }

  std::vector<Value> operands(const Expr& node) {
    std::vector<Value> values;
    for (const Expr& operand : node->operands) values.push_back(value(operand));
    return values;
  }

  Value compute(const Expr& node) {
    const Type type = node.type();
    switch (node->kind) {
      case ExprKind::Constant:
        return is_float(type.dtype) ? code_.real(node->real, type)
                                    : code_.integer(node->integer, type);
      case ExprKind::Size:
        if (type.dtype == DType::Bool) return dims_.condition(node->dims[0]);
        return cast(code_, dims_.value(node->dims[0]), {DType::I64}, type.dtype);
      case ExprKind::Apply:
        if (const Expr plain = expand(node->function, node->operands[0])) return value(plain);
        return apply(code_, node->function, node->operands.back().type(), operands(node));
      case ExprKind::Cast: return convert(node->operands[0], type.dtype);
      case ExprKind::Load:
        return load(code_, access(node->buffer, node->dims, type, node->guard, node->count));
      case ExprKind::Variable: return variables_.at(node->name);
      case ExprKind::Bitcast: return bitcast(node->operands[0], type);
      case ExprKind::Splat: return code_.splat(value(node->operands[0]), type.lanes);
      case ExprKind::Shuffle: return shuffle(node);
      case ExprKind::Address:
        return address(node->buffer, kernel::offset_in(node->buffer, node->dims));
      case ExprKind::Intrinsic: return intrinsic(node);
      default: bug("the kernel {} holds an expression that only a block may", kernel_.name);
    }
  }

  Value convert(const Expr& operand, DType to) {
    Value direct = to == DType::BF16 ? products_.to_bf16(value(operand), operand.type()) : nullptr;
    return direct != nullptr ? direct : cast(code_, value(operand), operand.type(), to);
  }

  Value bitcast(const Expr& operand, Type to) {
    const Type from = operand.type();
    const Type bytes = {stored_type(to.dtype), to.lanes};
    Value bits = cast(code_, value(operand), from, stored_type(from.dtype));
    return cast(code_, code_.convert(LLVMBitCast, bits, code_.type(bytes)), bytes, to.dtype);
  }

  Value shuffle(const Expr& node) {
    const std::vector<Value> parts = operands(node);
    const Type first = node->operands.front().type();
    const auto is_like_first = [&](const Expr& part) { return part.type() == first; };
    if (first.lanes > 1 && node->picks.size() > 1 &&
        std::ranges::all_of(node->operands, is_like_first)) {
      return code_.shuffle(code_.concatenate(parts), nullptr, node->picks);
    }
    return code_.gather(node.type().lanes, [&](int lane) {
      int pick = node->picks[lane];
      size_t part = 0;
      while (pick >= node->operands[part].type().lanes) pick -= node->operands[part++].type().lanes;
      return code_.lane(parts[part], pick);
    });
  }

  Value intrinsic(const Expr& node) {
    if (node->name == "report_bad_index") {
      // Several threads may report at once.
      Value report = LLVMBuildStore(code_.builder(), bad_index_status_, status_address_);
      LLVMSetOrdering(report, LLVMAtomicOrderingMonotonic);
      return report;
    }
    if (node->name == "prefetch") {
      const auto i32 = [&](int number) { return code_.integer(number, {DType::I32}); };
      const int locality = 4 - node->picks[0];
      return code_.intrinsic("llvm.prefetch",
                             {value(node->operands[0]), /*write=*/i32(0), i32(locality),
                              /*data=*/i32(1)});
    }
    if (node->name == "follows_previous_task") {
      Value before = code_.binary(LLVMSub, task_, code_.integer(1));
      Value is_first = code_.compare(LLVMIntEQ, task_, code_.argument(1));
      Value previous = code_.select(is_first, code_.argument(4), before);
      return code_.binary(LLVMAnd, code_.compare(LLVMIntEQ, previous, before),
                          code_.compare(LLVMIntSGE, previous, code_.integer(0)));
    }
    if (Products::has(node->name)) return products_.call(node, operands(node));
    fail("a CPU has no intrinsic {}", node->name);
  }

  const kernel::Kernel& kernel_;
  const Code& code_;
  Dims dims_;
  Products products_;
  Value task_ = nullptr;
  Shape open_loops_;
  std::unordered_map<Buffer, Value> bases_;
  std::unordered_map<std::string, Value> variables_;
  // The nodes of the current statement. Holding each keeps its address from being used again.
  std::unordered_map<const kernel::ExprNode*, std::pair<Expr, Value>> computed_;
  Value status_address_ = nullptr;
  Value bad_index_status_ = nullptr;
  int64_t local_bytes_ = 0;
};

}  // namespace

void lower(const kernel::Kernel& kernel, const kernel::Target& target, const Code& code) {
  Lowering(kernel, target, code).run();
}

}  // namespace lissom::emit::llvm
