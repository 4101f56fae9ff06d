#include "schedule/pack.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "schedule/packed_weights.h"

namespace lissom::schedule {
namespace {

// Packing usually transposes, so it goes by squares that stay in the cache on both sides.
constexpr size_t kSquare = 32;

using Table = std::vector<int64_t>;

struct Bfloat {
  explicit Bfloat(float value) : bits(float_to_bf16(value)) {}
  uint16_t bits;
};

bool is_widened(DType from, DType to) {
  return is_integer(from) && to == DType::I32 && size_of(from) < size_of(to);
}

// Where the factor's elements lie in the constant, by its own strides.
std::optional<Dim> source_offset(const Task& task, const kernel::Expr& factor) {
  const auto access = as_access(factor);
  if (!access || access->condition != 1) return std::nullopt;
  const Tensor* source = task.constant(access->buffer);
  if (source == nullptr) return std::nullopt;
  const DType type = factor.type().dtype;
  const bool is_rounded = is_float(type) && is_float(source->dtype());
  if (source->dtype() != type && !is_rounded && !is_widened(source->dtype(), type)) {
    return std::nullopt;
  }
  return dot(access->indices, Shape(source->strides().begin(), source->strides().end()));
}

// The offset of each position along the axes; nothing unless all their strides are constant.
std::optional<Table> offsets_along(const Axes& axes, const Dim& offset) {
  Table table = {0};
  for (const Dim& index : axes.indices) {
    const auto stride = stride_of(offset, index);
    if (!stride || !stride->is_constant() || !index.extent().is_constant()) return std::nullopt;
    const int64_t step = stride->value();
    const int64_t extent = index.extent().value();
    Table wider;
    for (const int64_t outer : table) {
      for (int64_t i = 0; i < extent; ++i) wider.push_back(outer + i * step);
    }
    table = std::move(wider);
  }
  return table;
}

struct Places {
  Table batch, k, n;
};

std::optional<Places> source_places(const Task& task, const Contraction& contraction) {
  const auto offset = source_offset(task, contraction.b);
  if (!offset) return std::nullopt;
  if (!std::ranges::all_of(symbols_in(*offset), &Dim::is_index)) return std::nullopt;
  auto batch = offsets_along(contraction.batch, *offset);
  auto k = offsets_along(contraction.k, *offset);
  auto n = offsets_along(contraction.n, *offset);
  if (!batch || !k || !n) return std::nullopt;
  for (int64_t& start : *batch) start += offset->constant_term();
  return Places{*std::move(batch), *std::move(k), *std::move(n)};
}

Table tabulate(size_t count, const std::function<int64_t(int64_t)>& place) {
  Table table(count);
  for (size_t i = 0; i < count; ++i) table[i] = place(static_cast<int64_t>(i));
  return table;
}

// Calls move(to, from) for the offsets of every element.
template <class Move>
[[gnu::always_inline]] inline void for_each_element(const Places& to, const Places& from,
                                                    const Move& move) {
  for (size_t batch = 0; batch < to.batch.size(); ++batch) {
    for (size_t k0 = 0; k0 < to.k.size(); k0 += kSquare) {
      for (size_t n0 = 0; n0 < to.n.size(); n0 += kSquare) {
        const size_t columns = std::min(kSquare, to.n.size() - n0);
        const int64_t* to_n = &to.n[n0];
        const int64_t* from_n = &from.n[n0];
        for (size_t k = k0; k < std::min(k0 + kSquare, to.k.size()); ++k) {
          const int64_t to_row = to.batch[batch] + to.k[k];
          const int64_t from_row = from.batch[batch] + from.k[k];
          for (size_t n = 0; n < columns; ++n) move(to_row + to_n[n], from_row + from_n[n]);
        }
      }
    }
  }
}

template <class To, class From>
[[gnu::always_inline]] inline void convert(Tensor& packed, const Places& to, const Tensor& source,
                                           const Places& from) {
  To* out = reinterpret_cast<To*>(packed.mutable_data());
  const std::byte* in = source.data();  // A file's weights need not be aligned.
  for_each_element(to, from, [=](int64_t write, int64_t read) {
    From value;
    std::memcpy(&value, in + read * static_cast<int64_t>(sizeof value), sizeof value);
    out[write] = static_cast<To>(value);
  });
}

// The conversion is one instruction on most CPUs, and a library call on the rest.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void narrow_to_f16(Tensor& packed,
                                                                       const Places& to,
                                                                       const Tensor& source,
                                                                       const Places& from) {
  convert<_Float16, float>(packed, to, source, from);
}

void move_elements(Tensor& packed, const Places& to, const Tensor& source, const Places& from) {
  const bool is_copy = packed.dtype() == source.dtype();
  const int width = size_of(source.dtype());
  if (is_copy && width == 4) return convert<uint32_t, uint32_t>(packed, to, source, from);
  if (is_copy && width == 2) return convert<uint16_t, uint16_t>(packed, to, source, from);
  if (is_copy && width == 1) return convert<uint8_t, uint8_t>(packed, to, source, from);
  if (is_copy) return convert<uint64_t, uint64_t>(packed, to, source, from);
  if (packed.dtype() == DType::F16 && source.dtype() == DType::F32) {
    return narrow_to_f16(packed, to, source, from);
  }
  if (packed.dtype() == DType::BF16 && source.dtype() == DType::F32) {
    return convert<Bfloat, float>(packed, to, source, from);
  }
  if (packed.dtype() == DType::F32 && source.dtype() == DType::F16) {
    return convert<float, _Float16>(packed, to, source, from);
  }
  for_each_element(to, from, [&](int64_t write, int64_t read) {
    packed.set_float(write, source.view({}, {}, read).get_float(0));
  });
}

}  // namespace

bool can_pack(const Task& task, const Contraction& contraction) {
  return source_places(task, contraction).has_value();
}

Tensor pack_weights(const Task& task, const Contraction& contraction, const Packing& packing) {
  const auto from = source_places(task, contraction);
  const auto access = as_access(contraction.b);
  if (!from || !access) bug("these weights cannot be packed");
  const Places to = {
      tabulate(from->batch.size(), [&](int64_t batch) { return batch * packing.batch_stride; }),
      tabulate(from->k.size(), packing.k_place), tabulate(from->n.size(), packing.n_place)};
  const Tensor& source = *task.constant(access->buffer);
  const DType dtype = contraction.b.type().dtype;
  const auto pack = [&] {
    Tensor packed(is_widened(source.dtype(), dtype) ? source.dtype() : dtype,
                  {static_cast<int64_t>(to.batch.size()) * packing.batch_stride});
    move_elements(packed, to, source, *from);
    return packed;
  };
  if (task.packed == nullptr) return pack();
  Table recipe = {static_cast<int64_t>(dtype), packing.batch_stride};
  for (const Table* table : {&to.k, &to.n, &from->batch, &from->k, &from->n}) {
    recipe.push_back(std::ssize(*table));
    recipe.insert(recipe.end(), table->begin(), table->end());
  }
  return task.packed->get(source, std::move(recipe), pack);
}

}  // namespace lissom::schedule
