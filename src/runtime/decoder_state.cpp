#include "runtime/decoder_state.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/words.h"
#include "runtime/decoder.h"
#include "runtime/device.h"

namespace lissom::runtime {
namespace {

constexpr int64_t kUsualCapacity = 256;
constexpr uint8_t kNans = 0xff;
// Kernels read the length as an i32.
constexpr int64_t kMostCapacity = int64_t{1} << 30;

int64_t count_before(const std::vector<int64_t>& shape, size_t axis) {
  return std::accumulate(shape.begin(), shape.begin() + static_cast<ptrdiff_t>(axis), int64_t{1},
                         std::multiplies());
}

}  // namespace

DecoderState::DecoderState(Model model, int64_t least_capacity)
    : model_(std::move(model)), capacity_(least_capacity > 0 ? least_capacity : kUsualCapacity) {
  const Decoder* decoder = model_.program().decoder.get();
  if (decoder == nullptr) {
    fail(
        "the model has no caches for a state to hold: it needs inputs named past and outputs "
        "named present, and must be compiled without the option entry");
  }
  if (decoder->entries.empty())
    fail("a state cannot hold the model's caches: {}", decoder->refusal);
  if (least_capacity < 0 || least_capacity > kMostCapacity) {
    fail("a state's capacity must lie between 0 and {}, got {}", kMostCapacity, least_capacity);
  }
}

void DecoderState::reset() {
  length_ = 0;
  has_run_ = false;
}

void DecoderState::truncate(int64_t length) {
  if (length < 0 || length > length_) {
    fail("cannot cut a state of {} back to {}", counted(length_, "token"), length);
  }
  length_ = length;
  const Dim capacity = model_.program().decoder->entries[0].sizes().capacity;
  const auto grows = [&](const Port& port) { return std::ranges::count(port.shape, capacity) > 0; };
  if (length == 0 && std::ranges::all_of(ports(), grows)) reset();
}

DecoderState DecoderState::fork(std::optional<std::span<const int64_t>> rows) const {
  if (!has_run_) {
    if (rows) fail("a state that has not run has no rows to pick");
    return {model_, capacity_};
  }
  if (queued_) queued_(nullptr);  // The copies go to the default stream.
  const Dim batch = model_.program().decoder->entries[0].sizes().batch;
  std::vector<std::vector<int64_t>> shapes;
  for (size_t i = 0; i < caches_.size(); ++i) {
    std::vector<int64_t>& shape = shapes.emplace_back(caches_[i].shape);
    if (!rows) continue;
    const size_t axis = batch.is_symbol() ? axis_of(i, batch) : shape.size();
    if (axis == shape.size()) fail("\"{}\" has no batch whose size may change", ports()[i].name);
    for (const int64_t row : *rows) {
      if (row < 0 || row >= shape[axis]) fail("a batch of {} has no row {}", shape[axis], row);
    }
    shape[axis] = std::ssize(*rows);
  }
  DecoderState forked = with_shapes(shapes, capacity_);
  for (size_t i = 0; i < caches_.size(); ++i) {
    if (forked.caches_[i].bytes == 0) continue;
    if (!rows) {
      copy_part(i, 0, caches_[i].bytes, forked.start(i));
      continue;
    }
    const std::vector<int64_t>& shape = caches_[i].shape;
    const size_t axis = axis_of(i, batch);
    const int64_t row_bytes = caches_[i].bytes / count_before(shape, axis + 1);
    std::byte* to = forked.start(i);
    for (int64_t outer = 0; outer < count_before(shape, axis); ++outer) {
      for (const int64_t row : *rows) {
        copy_part(i, (outer * shape[axis] + row) * row_bytes, row_bytes, to);
        to += row_bytes;
      }
    }
  }
  return forked;
}

// On a GPU each copy costs more than its spare rows do. A CPU would have to map pages for them.
void DecoderState::copy_part(size_t cache, int64_t offset, int64_t bytes, std::byte* to) const {
  const DeviceKind device = model_.device().kind;
  const Cache& whole = caches_[cache];
  const size_t axis = axis_of(cache, model_.program().decoder->entries[0].sizes().capacity);
  const bool skips = device == DeviceKind::Cpu && axis < whole.shape.size() &&
                     whole.bytes / count_before(whole.shape, axis) <= bytes;
  const int64_t run = skips ? whole.bytes / count_before(whole.shape, axis) : bytes;
  const int64_t used = skips ? run / capacity_ * length_ : bytes;
  for (int64_t at = 0; at < bytes; at += run) {
    model_.copy({to + at, device}, {start(cache) + offset + at, device}, used);
  }
}

int64_t DecoderState::capacity_for(int64_t length) const {
  if (length > kMostCapacity) fail("a state cannot hold {} tokens", length);
  int64_t capacity = capacity_;
  while (capacity < length) capacity *= 2;
  return capacity;
}

void DecoderState::fit(Shapes shapes, int64_t capacity, Queue& queue, bool poison) {
  if (std::ranges::equal(caches_, shapes, {}, &Cache::shape)) return;
  const Dim symbol = model_.program().decoder->entries[0].sizes().capacity;
  for (size_t i = 0; has_run_ && i < caches_.size(); ++i) {
    std::vector<int64_t> held = caches_[i].shape;
    std::vector<int64_t> needed = shapes[i];
    if (const size_t axis = axis_of(i, symbol); axis < held.size()) {
      held[axis] = needed[axis] = length_;
    }
    if (held == needed) continue;
    fail("the state holds \"{}\" with the shape {}, and these inputs need {}; reset it first",
         ports()[i].name, held, needed);
  }
  DecoderState grown = with_shapes(shapes, capacity);
  if (poison && grown.bytes_ > 0) queue.fill(grown.start(0), kNans, grown.bytes_);
  for (size_t i = 0; has_run_ && i < caches_.size(); ++i) {
    const Cache& cache = caches_[i];
    if (cache.bytes == 0) continue;
    const size_t axis = axis_of(i, symbol);
    const bool grows = axis < cache.shape.size();
    const int64_t runs = grows ? count_before(cache.shape, axis) : 1;
    const int64_t bytes = grows ? cache.bytes / runs / capacity_ * length_ : cache.bytes;
    for (int64_t run = 0; run < runs && bytes > 0; ++run) {
      queue.copy(grown.start(i) + run * (grown.caches_[i].bytes / runs),
                 start(i) + run * (cache.bytes / runs), bytes);
    }
  }
  queue.drain();
  *this = std::move(grown);
}

DecoderState DecoderState::with_shapes(Shapes shapes, int64_t capacity) const {
  DecoderState made(model_, 0);
  for (const std::vector<int64_t>& shape : shapes) {
    const int64_t bytes = Tensor(ports()[made.caches_.size()].dtype, shape, nullptr).bytes();
    made.caches_.push_back({shape, made.bytes_, bytes});
    made.bytes_ += padded(bytes);
  }
  made.memory_ = model_.allocate(std::max<int64_t>(made.bytes_, 1));
  made.length_ = length_;
  made.capacity_ = capacity;
  made.has_run_ = has_run_;
  return made;
}

std::byte* DecoderState::start(size_t cache) const {
  return static_cast<std::byte*>(memory_.get()) + caches_[cache].offset;
}

std::span<const Port> DecoderState::ports() const {
  const Decoder& decoder = *model_.program().decoder;
  return decoder.caches(decoder.entries[0]);
}

size_t DecoderState::axis_of(size_t cache, const Dim& size) const {
  const Shape& shape = ports()[cache].shape;
  return std::ranges::find(shape, size) - shape.begin();
}

}  // namespace lissom::runtime
