#include "schedule/gpu/tensor_core/matrix.h"

#include "schedule/gpu/tensor_core/epilogue.h"

namespace lissom::schedule::tensor_core {
namespace {

// `unit` is a number of columns that boxes never straddle.
Matrix as_matrix(const kernel::Buffer& buffer, const Dim& offset, const Axes& rows,
                 const Axes& columns, int unit) {
  const Dim row = Dim::index("row", rows.size());
  const Dim column = Dim::index("column", columns.size());
  Bindings axes;
  rows.bind(row, axes);
  columns.bind(column, axes);
  const Dim place = recombine(substitute(offset, axes));
  const auto stride = stride_of(place, row).value_or(0).constant().value_or(0);
  const auto first = (place - stride * row - column).constant().value_or(-1);
  const int64_t used = columns.size().value();
  const int vector = kVectorBytes / size_of(buffer->dtype);
  if (stride < used || first < 0 || buffer->alignment % kVectorBytes != 0 || stride % vector != 0 ||
      first % vector != 0 || used % vector != 0 || buffer->shape.size() < 2) {
    return {};
  }
  for (const int64_t width : {used, stride}) {
    const Shape shape = {rows.size(), width};
    // Boxes are cut off at the parameter's edge, but not at that of the columns in use.
    const bool is_safe = first + used == width || (first + used < width && used % unit == 0);
    if (is_safe && product(shape) == product(buffer->shape) &&
        kernel::span_of(shape, {stride, 1}) == kernel::span_of(buffer->shape, buffer->strides)) {
      return {buffer, rows.size(), width, stride, first};
    }
  }
  return {};
}

}  // namespace

Matrices::Matrices(const Contraction& contraction, const Access& access) {
  if (contraction.batch.size() != 1) return;
  const auto find = [&](const kernel::Buffer& buffer, const Shape& indices, const Axes& columns) {
    return as_matrix(buffer, offset_in(buffer, indices), contraction.m, columns,
                     kLineBytes / size_of(buffer->dtype));
  };
  if (access.condition == 1) factor = find(access.buffer, access.indices, contraction.k);
  for (size_t i = 0; i < contraction.stores.size() && !result; ++i) {
    const kernel::Store& store = contraction.stores[i];
    if (store.guard != 1 || size_of(store.buffer->dtype) * kPanel > kLineBytes) continue;
    result = find(store.buffer, store.indices, contraction.n);
    result_store = i;
  }
  if (!result) return;
  for (const kernel::Expr& load : EpilogueLoads(contraction).elements) {
    if (residual || load->guard != 1 || load->buffer->dtype != result.parameter->dtype) continue;
    residual = find(load->buffer, load->dims, contraction.n);
    if (residual) residual_load = load;
  }
}

}  // namespace lissom::schedule::tensor_core
