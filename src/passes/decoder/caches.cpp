#include "passes/decoder/caches.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/assemble.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"

namespace lissom::passes {
namespace {

using graph::Value;

// past_key_values.0.key gives present.0.key or present_key_values.0.key, and past_key present_key.
std::string present_for(const graph::Function& function, const std::string& past) {
  for (const std::string_view word : {"past_key_values", "past"}) {
    const size_t at = past.find(word);
    if (at == std::string::npos) continue;
    std::string present = std::string(past).replace(at, word.size(), "present");
    if (output_named(function, present)) return present;
  }
  return "";
}

bool names_cross_cache(std::string_view name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  return has("past_key") || has("past_value") ? has("encoder") || has("cross") : false;
}

Value before_renaming(Value value) {
  while (value.made_by<graph::MatchCast>() != nullptr) value = value.operand(0);
  return value;
}

// A merged export gives an empty constant for a cache of cross-attention that it leaves alone.
std::optional<int64_t> growing_axis(const CachePorts& cache, Value past, Value present) {
  if (!present || before_renaming(present) == past || present.type().count() == 0) return {};
  const Value joined = before_renaming(present);
  const auto* concat = joined.made_by<graph::Concat>();
  if (concat == nullptr || joined.node->operands.size() != 2 ||
      before_renaming(joined.operand(0)) != past || !past.shape()[concat->axis].is_symbol()) {
    fail("output \"{}\" is not input \"{}\" with rows appended", cache.present, cache.past);
  }
  return concat->axis;
}

}  // namespace

const std::string& label_of(Value input) { return input.made_by<graph::Input>()->label; }

Value input_named(const graph::Function& function, std::string_view name) {
  const auto found = std::ranges::find(function.inputs, name, label_of);
  return found != function.inputs.end() ? *found : Value();
}

Value output_named(const graph::Function& function, std::string_view name) {
  const auto found = std::ranges::find(function.outputs, name, &graph::Output::name);
  return found != function.outputs.end() ? found->value : Value();
}

Value appended_rows(Value present) { return before_renaming(present).operand(1); }

std::vector<CachePorts> pair_caches(const graph::Function& function) {
  std::vector<CachePorts> caches;
  bool has_pair = false;
  for (const Value input : function.inputs) {
    const CachePorts cache = {label_of(input), present_for(function, label_of(input))};
    has_pair |= !cache.present.empty();
    if (!cache.present.empty() || names_cross_cache(cache.past)) caches.push_back(cache);
  }
  if (!has_pair) caches.clear();
  return caches;
}

std::vector<CachePorts> find_caches(const graph::Function& function) {
  std::vector<CachePorts> caches = pair_caches(function);
  for (CachePorts& cache : caches) {
    cache.axis = growing_axis(cache, input_named(function, cache.past),
                              output_named(function, cache.present));
  }
  if (std::ranges::none_of(caches, [](const CachePorts& one) { return one.axis.has_value(); })) {
    fail("no output named present is an input named past with rows appended");
  }
  return caches;
}

}  // namespace lissom::passes
