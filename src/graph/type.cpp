#include "graph/type.h"

#include "base/error.h"

namespace lissom::graph {

std::string to_string(const Type& type) {
  std::vector<std::string> sizes;
  sizes.reserve(type.shape.size());
  for (const Dim& size : type.shape) sizes.push_back(size == kUnknownSize ? "?" : to_string(size));
  return spell_type(type, join(sizes));
}

std::string spell_type(const Type& type, std::string_view sizes) {
  std::string text = spell_type(type.form, type.dtype, sizes);
  if (type.scope != MemoryScope::Buffer) text += str(" in {}", type.scope);
  return type.device ? str("{} on {}", text, *type.device) : text;
}

Type common_type(const Type& a, const Type& b) {
  if (a.form.is_any || b.form.is_any) return {.form = kAnyForm};
  if (a.dtype != b.dtype || a.form.is_sequence != b.form.is_sequence) {
    fail("a value cannot be both {} and {}", a, b);
  }
  Type both = a.form.is_empty ? b : a;
  both.elements.reset();
  if (a.device != b.device) both.device.reset();
  both.form.is_optional = a.form.is_optional || b.form.is_optional;
  if (a.form.is_empty || b.form.is_empty) return both;

  both.form.has_rank = a.form.has_rank && b.form.has_rank && a.rank() == b.rank();
  if (!both.form.has_rank) both.shape.clear();
  for (int i = 0; i < both.rank(); ++i) {
    if (a.shape[i] != b.shape[i]) both.shape[i] = kUnknownSize;
  }
  return both;
}

bool covers(const Type& wide, const Type& narrow) {
  if (wide.form.is_any || narrow.form.is_any) return wide.form.is_any;
  if (wide.dtype != narrow.dtype || wide.form.is_sequence != narrow.form.is_sequence) return false;
  const Type both = common_type(wide, narrow);
  return both.form == wide.form && both.shape == wide.shape;
}

Type sequence_of(const Type& item) {
  if (!item.form.is_tensor()) fail("a sequence cannot hold {}", item);
  return {item.dtype, item.shape, {}, {.is_sequence = true, .has_rank = item.form.has_rank}};
}

Type item_of(const Type& sequence) {
  if (!sequence.form.is_sequence || sequence.form.is_optional) {
    fail("expected a sequence, got {}", sequence);
  }
  return {sequence.dtype, sequence.shape, {}, {.has_rank = sequence.form.has_rank}};
}

}  // namespace lissom::graph
