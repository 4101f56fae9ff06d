// Symbolic sizes as ONNX values: arithmetic on the shapes of a region's inputs.
#pragma once

#include <unordered_map>
#include <utility>

#include "graph/graph.h"
#include "offload/onnx/draft.h"

namespace lissom::offload {

class SizeWriter {
 public:
  SizeWriter(Draft& draft, const graph::Function& region);

  // An i64[1].
  Name operator()(const Dim& size);
  // An i64 vector.
  Name vector(const Shape& sizes);

  // The symbols that no input's shape gives, with the names of the inputs that must.
  std::vector<std::pair<Dim, Name>> told;

 private:
  Name atom(const Dim& size);
  Name tell(const Dim& symbol);
  Name divide(AtomKind kind, const Dim& left, const Dim& right);

  Draft& out_;
  std::unordered_map<Dim, Name> written_;
};

}  // namespace lissom::offload
