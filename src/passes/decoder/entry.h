// A decoder's entries: the model again, with its caches in storage that outlives the run.
#pragma once

#include "dim/entry_sizes.h"
#include "passes/decoder/caches.h"

namespace lissom::passes {

struct EntryOptions {
  // It starts with no tokens, and fills the caches that do not grow.
  bool is_first = false;
  DType precision = DType::F32;  // What caches of f32 are stored in.
};

// The entry has those of the model's inputs that it needs, and then the two of EntrySizes. An input
// that covers the cached tokens too, as a mask does, is declared with the capacity in that size's
// place, and holds its elements densely. The outputs are those that are no caches, for the kept
// tokens, and then the caches, under the names of their inputs.
//
// `caches` are those of the model as it runs with a past. Throws an Error if there can be no entry.
graph::Module make_entry(graph::Module model, const std::vector<CachePorts>& caches,
                         const EntryOptions& options);

// Nothing if the function is no entry. It may be at any stage.
std::optional<EntrySizes> entry_sizes(const graph::Function& function);

}  // namespace lissom::passes
