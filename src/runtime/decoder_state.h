// What a decoder remembers of its tokens.
#pragma once

#include <optional>

#include "runtime/model.h"

namespace lissom::runtime {

class Queue;

// The caches, in one block of the model's device's memory. It serves one thread at a time.
class DecoderState {
 public:
  // Throws an Error that says why, if the model cannot have one.
  DecoderState(Model model, int64_t least_capacity);

  int64_t length() const { return length_; }
  int64_t capacity() const { return capacity_; }

  void reset();
  void truncate(int64_t length);
  // A copy, with those rows of the batch or all of them.
  DecoderState fork(std::optional<std::span<const int64_t>> rows) const;

 private:
  friend class DecoderRun;
  using Shapes = std::span<const std::vector<int64_t>>;

  // Dense, with the capacity along the axis on which it grows.
  struct Cache {
    std::vector<int64_t> shape;
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  // The capacity at which it can hold that many tokens.
  int64_t capacity_for(int64_t length) const;
  // Makes the caches those of a run, keeping what they hold. Throws an Error, and changes nothing,
  // if more than their capacity differs. No kernel reads the spare rows, which `poison` makes NaN.
  void fit(Shapes shapes, int64_t capacity, Queue& queue, bool poison);
  // With new memory, whose elements are not set.
  DecoderState with_shapes(Shapes shapes, int64_t capacity) const;
  // Of the bytes at that offset in a cache, at least those that hold its tokens.
  void copy_part(size_t cache, int64_t offset, int64_t bytes, std::byte* to) const;
  std::byte* start(size_t cache) const;
  std::span<const Port> ports() const;
  // The position of a size among the cache's, or their number.
  size_t axis_of(size_t cache, const Dim& size) const;

  Model model_;
  std::vector<Cache> caches_;
  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
  int64_t length_ = 0;
  int64_t capacity_ = 0;
  bool has_run_ = false;  // Since it was made or reset.
  Completion queued_;     // Of its last run, unless that was waited for.
  const Queue* last_queue_ = nullptr;
};

}  // namespace lissom::runtime
