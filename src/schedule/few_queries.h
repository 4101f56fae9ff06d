// What the templates share that split the keys of attention.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule {

// Attention that sums in f32, has no more likely queries than that, and has heads of up to 256
// elements in vectors of 8. Its key, depth and width each have an index.
std::optional<Attention> find_attention_for_few(const Task& task, int64_t most_queries);

// The result, from the weighted values and the total of their weights. Hidden keys weigh 0.
kernel::Expr softmax_quotient(const Attention& attention, const kernel::Expr& sums,
                              const kernel::Expr& total);

}  // namespace lissom::schedule
