#include "kernel/builder.h"

#include <utility>

#include "base/str.h"
#include "kernel/intrinsics.h"

namespace lissom::kernel {

Builder::Builder(std::string name, Shape sizes)
    : kernel_{.name = std::move(name), .sizes = std::move(sizes)} {
  for (const Dim& size : kernel_.sizes) names_.insert(size.name());
}

std::string Builder::unique_name(std::string_view hint) {
  std::string name(hint);
  while (!names_.insert(name).second) name = str("{}_{}", hint, next_suffix_++);
  return name;
}

Buffer Builder::parameter(BufferNode buffer) {
  BufferNode node = *make_buffer(unique_name(buffer.name), buffer.dtype, std::move(buffer.shape),
                                 buffer.scope, buffer.alignment, std::move(buffer.strides));
  node.memory = buffer.memory;
  return kernel_.parameters.emplace_back(std::make_shared<const BufferNode>(std::move(node)));
}

Dim Builder::grid_index(std::string_view name, const Dim& extent) {
  const Dim index = kernel_.grid.emplace_back(Dim::index(unique_name(name), extent));
  return extent == 1 ? 0 : index;
}

Dim Builder::thread_index(int threads) {
  return kernel_.thread = Dim::index(unique_name("thread"), threads);
}

Buffer Builder::allocate(std::string_view name, DType dtype, Shape shape, Scope scope,
                         int alignment) {
  Buffer buffer = make_buffer(unique_name(name), dtype, std::move(shape), scope, alignment);
  body_.emplace_back(Allocate{buffer});
  return buffer;
}

Buffer Builder::allocate_swizzled(std::string_view name, DType dtype, Shape shape) {
  const int swizzle = static_cast<int>(shape.back().value()) * size_of(dtype);
  BufferNode node =
      *make_buffer(unique_name(name), dtype, std::move(shape), Scope::Shared, 8 * swizzle);
  node.swizzle = swizzle;
  Buffer buffer = std::make_shared<const BufferNode>(std::move(node));
  body_.emplace_back(Allocate{buffer});
  return buffer;
}

Expr Builder::let(std::string_view name, const Expr& value) {
  if (value->kind == ExprKind::Constant || value->kind == ExprKind::Variable) return value;
  Expr named = variable(unique_name(name), value.type());
  body_.emplace_back(Let{named, value});
  return named;
}

Dim Builder::bind(std::string_view name, const Dim& value) {
  if (value.is_constant() || value.is_symbol()) return value;
  return bind(name, size(value), value.range());
}

Dim Builder::bind_index(std::string_view name, const Dim& value, const Dim& extent) {
  if (value.is_constant()) return value;
  return extent == 1 ? 0 : bind_index(name, size(value), extent);
}

Dim Builder::bind(std::string_view name, const Expr& value, Range range) {
  Dim symbol = Dim::symbol(unique_name(name), range);
  body_.emplace_back(Bind{symbol, value});
  return symbol;
}

Dim Builder::bind_index(std::string_view name, const Expr& value, const Dim& extent) {
  Dim symbol = Dim::index(unique_name(name), extent);
  body_.emplace_back(Bind{symbol, value});
  return symbol;
}

void Builder::store(const Buffer& buffer, Shape indices, const Expr& value, const Dim& guard,
                    const std::optional<Dim>& count) {
  if (guard == 0) return;
  body_.emplace_back(
      Store{buffer, std::move(indices), value, guard, count.value_or(value.type().lanes)});
}

void Builder::run(const Expr& call) { body_.emplace_back(Do{call}); }

void Builder::run(std::string_view name, std::vector<Expr> operands, std::vector<int> immediates) {
  run(intrinsic(name, std::move(operands), std::move(immediates)));
}

Body Builder::nested(const std::function<void()>& fill) {
  Body outer = std::exchange(body_, {});
  if (fill) fill();
  return std::exchange(body_, std::move(outer));
}

void Builder::add_loop(std::string_view name, const Dim& extent, bool unroll,
                       const LoopBody& body) {
  if (extent.range().max <= 0) return;
  if (extent == 1) return body(0);
  const Dim index = Dim::index(unique_name(name), extent);
  Body inside = nested([&] { body(index); });
  body_.emplace_back(For{index, unroll, std::move(inside)});
}

void Builder::loop(std::string_view name, const Dim& extent, const LoopBody& body) {
  add_loop(name, extent, false, body);
}

void Builder::unrolled(std::string_view name, int64_t extent, const LoopBody& body) {
  add_loop(name, extent, true, body);
}

void Builder::when(const Dim& condition, const std::function<void()>& then,
                   const std::function<void()>& otherwise) {
  if (condition.is_constant()) {
    const auto& taken = condition != 0 ? then : otherwise;
    if (taken) taken();
    return;
  }
  If branch = {condition, nested(then), nested(otherwise)};
  body_.emplace_back(std::move(branch));
}

Kernel Builder::finish() && {
  kernel_.body = std::move(body_);
  return std::move(kernel_);
}

}  // namespace lissom::kernel
