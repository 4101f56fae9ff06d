// What the importer has found out about values, or has asked the host to find out at run time.
#pragma once

#include <exception>
#include <unordered_map>
#include <unordered_set>

#include "graph/control.h"
#include "onnx/fold.h"

namespace lissom::onnx {

// The highest that a rank may be if it is not known at compile time.
inline constexpr int kHighestRank = 8;

// Thrown by an operator that cannot go on without the value of a size. The importer then imports
// the node once for each value, and the host picks among those.
struct Undecided : std::exception {
  Undecided(Dim size, Range values) : size(std::move(size)), values(values) {}
  Dim size;
  Range values;
};

class Facts {
 public:
  explicit Facts(graph::Builder& build) : build_(build) {}

  std::optional<Tensor> fold(graph::Value value) { return folder_.fold(value); }
  // The elements of an integer or bool tensor whose count is constant or decided.
  Shape elements(graph::Value value, int64_t count);
  // The same tensor, with one symbol for each size that was computed from elements that were read.
  graph::Value with_simple_sizes(graph::Value value);

  // The size's value. Throws Undecided unless that is constant or assumed.
  int64_t decide(const Dim& size, Range values);
  void assume(const Dim& size, int64_t value) { assumed_.set(size, value); }

  // As graph::choose, but it remembers the ranks that the results may have.
  std::vector<graph::Value> choose(std::vector<graph::Case> cases);

  // These take tensors of known or unknown rank.
  Dim rank(graph::Value tensor);
  graph::Value with_decided_rank(graph::Value tensor);
  // With leading axes of size 1 up to the highest rank that it may have, and the way back.
  graph::Value padded(graph::Value tensor);
  graph::Value unpadded(graph::Value tensor, const Dim& rank);

 private:
  // What is learned inside a region holds only there.
  template <class Key, class T>
  class Scoped {
   public:
    explicit Scoped(const graph::Builder& build) : build_(build) {}
    void set(const Key& key, T value) { all_[key] = {build_.scope(), std::move(value)}; }
    const T* find(const Key& key) const {
      const auto found = all_.find(key);
      return found != all_.end() && build_.is_open(found->second.first) ? &found->second.second
                                                                        : nullptr;
    }

   private:
    const graph::Builder& build_;
    std::unordered_map<Key, std::pair<int, T>> all_;
  };

  Shape elements_of_parts(graph::Value value, int64_t count, int depth);
  Shape read(graph::Value value, int64_t count);
  Dim named(const Dim& size);

  graph::Builder& build_;
  Folder folder_;
  std::unordered_set<Dim> read_symbols_;
  Scoped<graph::Value, Shape> elements_{build_};
  Scoped<Dim, Dim> names_{build_};
  Scoped<Dim, int64_t> assumed_{build_};
  Scoped<graph::Value, Dim> ranks_{build_};
  Scoped<graph::Value, graph::Value> ranked_{build_};
  Scoped<graph::Value, graph::Value> padded_{build_};
};

}  // namespace lissom::onnx
