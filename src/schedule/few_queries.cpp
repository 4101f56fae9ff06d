#include "schedule/few_queries.h"

namespace lissom::schedule {

using kernel::Expr;
using kernel::Function;

std::optional<Attention> find_attention_for_few(const Task& task, int64_t most_queries) {
  constexpr int64_t kLargestHead = 256;
  // With fewer, the other templates waste little.
  constexpr int64_t kFewestKeys = 64;
  std::optional<Attention> found = find_attention(task.block());
  if (!found || found->key.indices.empty()) return std::nullopt;
  for (const Axes* head : {&found->depth, &found->width}) {
    const int64_t size = head->size().constant().value_or(0);
    if (size == 0 || size > kLargestHead || size % 8 != 0) return std::nullopt;
  }
  if (found->result.type().dtype != DType::F32 || found->scores.type().dtype != DType::F32) {
    return std::nullopt;
  }
  // Where there is only one token, the heads of a group pass for the queries.
  const bool is_group = task.is_decoder && found->query.size().is_constant() &&
                        found->query.size().value() <= 4 * most_queries;
  const bool are_few = is_group || task.estimate(found->query.size()) <= most_queries;
  const bool are_many = task.is_decoder || task.estimate(found->key.size()) >= kFewestKeys;
  return are_few && are_many ? found : std::nullopt;
}

Expr softmax_quotient(const Attention& attention, const Expr& sums, const Expr& total) {
  const Expr zero = kernel::constant({}, 0);
  const Expr has_result = attention.guarded
                              ? apply(Function::Less, {zero, total})
                              : kernel::size(less(0, attention.key.size()), DType::Bool);
  return apply(Function::Select, {has_result, sums / total, zero});
}

}  // namespace lissom::schedule
