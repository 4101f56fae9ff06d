#include "graph/op.h"

#include <algorithm>
#include <bit>

#include "graph/difference.h"
#include "graph/graph.h"
#include "graph/ops/assemble.h"
#include "graph/ops/cache.h"
#include "graph/ops/contractions.h"
#include "graph/ops/effects.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/offload.h"
#include "graph/ops/quantization.h"
#include "graph/ops/reductions.h"
#include "graph/ops/regions.h"
#include "graph/ops/routines.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "graph/ops/unpack.h"
#include "graph/ops/views.h"

namespace lissom::graph {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}

// By bits, so that a NaN equals itself and the zeros differ.
bool same(double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); }

bool same(const Regions& a, const Regions& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return same_region(*x, *y); });
}

template <class T>
const T* find_field(const Op& op) {
  if (!op.on_host()) return nullptr;
  for (const Fields::Named& named : op.fields().all) {
    if (const auto* field = std::get_if<T*>(&named.field)) return *field;
  }
  return nullptr;
}

size_t mix(size_t seed, size_t value) { return (std::rotl(seed, 5) ^ value) * 0x9e3779b97f4a7c15; }

template <class T>
size_t hash_of(const T& value) {
  return std::hash<T>()(value);
}

template <class T>
size_t hash_of(const std::vector<T>& values) {
  size_t seed = values.size();
  for (const T& value : values) seed = mix(seed, hash_of(value));
  return seed;
}

size_t hash_of(const Symbols& symbols) { return hash_of(symbols.all); }
size_t hash_of(const Type& type) { return hash_of(type.shape); }
size_t hash_of(const Regions& regions) { return regions.size(); }
size_t hash_of(const std::vector<Type>& types) { return types.size(); }

// Of a few elements only, so that hashing a model does not read all of its weights.
size_t hash_of(const Tensor& tensor) {
  constexpr int64_t kSamples = 16;
  size_t seed = mix(hash_of(tensor.dtype()), hash_of(tensor.shape()));
  for (int64_t i = 0; tensor.data() != nullptr && i < std::min(tensor.count(), kSamples); ++i) {
    seed = mix(seed, hash_of(tensor.get_float(i)));
  }
  return seed;
}

}  // namespace

std::vector<Type> TypeContext::operands() const {
  std::vector<Type> types(operand_count());
  for (int i = 0; i < operand_count(); ++i) types[i] = operand(i);
  return types;
}

bool operator==(const Op& a, const Op& b) {
  if (a.name() != b.name()) return false;
  return std::ranges::equal(a.fields().all, b.fields().all, [](const auto& x, const auto& y) {
    return std::visit([&]<class T>(T* field) { return same(*field, *std::get<T*>(y.field)); },
                      x.field);
  });
}

size_t hash(const Op& op) {
  size_t seed = hash_of(op.name());
  for (const Fields::Named& named : op.fields().all) {
    seed = mix(seed, std::visit([](const auto* field) { return hash_of(*field); }, named.field));
  }
  return seed;
}

Shape sizes_in(const Op& op) {
  Shape sizes;
  const auto add = [&](const Shape& more) { sizes.insert(sizes.end(), more.begin(), more.end()); };
  for (const Fields::Named& named : op.fields().all) {
    if (const auto* dim = std::get_if<Dim*>(&named.field)) add({**dim});
    if (const auto* dims = std::get_if<Shape*>(&named.field)) add(**dims);
    if (const auto* type = std::get_if<Type*>(&named.field)) add((*type)->shape);
    if (const auto* types = std::get_if<std::vector<Type>*>(&named.field)) {
      for (const Type& type : **types) add(type.shape);
    }
  }
  return sizes;
}

Shape symbols_declared_by(const Op& op) {
  const auto* symbols = find_field<Symbols>(op);
  return symbols != nullptr ? symbols->all : Shape();
}

Shape symbols_bound_by(const Op& op) {
  return regions_of(op) == nullptr ? symbols_declared_by(op) : Shape();
}

const Regions* regions_of(const Op& op) { return find_field<Regions>(op); }

std::string_view spelling(const Op& op) {
  if (const auto* map = op.as<Map>()) return to_string(map->function);
  return op.as<Narrow>() != nullptr ? MatchCast::name : op.name();
}

std::optional<Op> find_op(std::string_view name) {
  if (const auto function = kernel::parse_function(name)) return Map{*function};
  static const std::vector<Op> kAll = {
      Input{},      Constant{}, Sizes{},      Iota{},      Check{},    Cast{},      Reduce{},
      Pool{},       MatMul{},   Attention{},  Conv{},      Concat{},   Gather{},    Pad{},
      Alloc{},      Reshape{},  Transpose{},  Broadcast{}, Slice{},    MatchCast{}, View{},
      Call{},       Bind{},     Read{},       External{},  ToDevice{}, Print{},     Assert{},
      Invoke{},     If{},       Loop{},       Bitcast{},   Scan{},     Sort{},      Scatter{},
      KernelCall{}, Quantize{}, Dequantize{}, Cache{},     Unpack{},   Offload{}};
  const auto found = std::ranges::find(kAll, name, &Op::name);
  return found == kAll.end() ? std::nullopt : std::optional(*found);
}

}  // namespace lissom::graph
