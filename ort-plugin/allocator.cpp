#include "allocator.h"

#include "base/error.h"
#include "gpu.h"
#include "runtime/block_pool.h"

namespace lissom::ort {
namespace {

// Or as much as was ever in use at once, if that is more.
constexpr int64_t kMostIdleBytes = int64_t{1} << 30;
constexpr size_t kMostBytes = size_t{1} << 60;

// The driver may shut down first when the process ends, and has then freed everything.
constexpr int kShutDown = 4;

}  // namespace

Allocator::Allocator(Gpu& gpu, OrtDeviceMemoryType type)
    : gpu_(gpu),
      is_pinned_(type == OrtDeviceMemoryType_HOST_ACCESSIBLE),
      info_(is_pinned_ ? "CudaPinned" : "Cuda", OrtMemoryInfoDeviceType_GPU, kNvidia, gpu.ordinal,
            type, 0, OrtDeviceAllocator) {
  serve<"OrtAllocator::Alloc", &Allocator::allocate>(Alloc);
  serve<"OrtAllocator::AllocOnStream", &Allocator::allocate_on>(AllocOnStream);
  serve<"OrtAllocator::Free", &Allocator::free>(Free);
  serve<"OrtAllocator::Info", &Allocator::info>(Info);
}

void* Allocator::allocate_on(size_t bytes, OrtSyncStream* stream) {
  if (bytes == 0) return nullptr;
  if (bytes > kMostBytes) fail("cannot allocate {} bytes for cuda:{}", bytes, gpu_.ordinal);
  const int64_t size = runtime::size_class(static_cast<int64_t>(bytes));
  // The host writes pinned memory at once, in no stream's order.
  const bool is_ordered = stream != nullptr && !is_pinned_;
  void* start = reuse(size, is_ordered ? Ort::GetApi().SyncStream_GetHandle(stream) : nullptr);
  if (start == nullptr) start = take_from_driver(size);

  const std::scoped_lock lock(mutex_);
  sizes_[start] = size;
  used_bytes_ += size;
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
  return start;
}

void* Allocator::reuse(int64_t bytes, void* stream) {
  const std::scoped_lock lock(mutex_);
  // Blocks of a size are in the order of their freeing, so if the first is not safe, none is.
  const auto oldest = idle_.lower_bound(bytes);
  if (oldest == idle_.end() || oldest->first != bytes) return nullptr;
  if (!gpu_.backlog.comes_after(oldest->second.freed, stream)) return nullptr;
  idle_bytes_ -= bytes;
  return idle_.extract(oldest).mapped().start;
}

void* Allocator::take_from_driver(int64_t bytes) {
  const cuda::Current current(gpu_.context());
  const cuda::Driver& api = cuda::driver();
  const auto take = [&] {
    void* start = nullptr;
    if (is_pinned_) api.allocate_on_host(&start, bytes, cuda::kHostMemoryMapped);
    if (!is_pinned_) api.allocate(&start, bytes);
    return start;
  };
  try {
    return take();
  } catch (const Error&) {
    trim();
    return with_context(str("cannot allocate {} bytes for cuda:{}", bytes, gpu_.ordinal), take);
  }
}

void Allocator::free(void* start) {
  if (start == nullptr) return;
  std::unique_lock lock(mutex_);
  const auto block = sizes_.extract(start);
  ensure(!block.empty(), "the memory to free is not this allocator's");
  idle_.emplace(block.mapped(), Block{start, gpu_.backlog.now()});
  used_bytes_ -= block.mapped();
  idle_bytes_ += block.mapped();
  const bool keeps_too_much = idle_bytes_ > std::max(kMostIdleBytes, most_used_bytes_);
  lock.unlock();
  if (keeps_too_much) trim();
}

// The driver waits for the work on the GPU before it frees anything.
void Allocator::trim() {
  std::unique_lock lock(mutex_);
  const std::multimap<int64_t, Block> blocks = std::exchange(idle_, {});
  idle_bytes_ = 0;
  lock.unlock();
  if (blocks.empty()) return;

  const cuda::Driver& api = cuda::driver();
  const cuda::Call<void*>& give_back = is_pinned_ ? api.free_on_host : api.free;
  int failure = api.push_context.result(gpu_.context());
  if (failure == 0) {
    for (const auto& [size, block] : blocks) {
      failure = std::max(failure, give_back.result(block.start));
    }
    cuda::Handle popped = nullptr;
    api.pop_context.attempt(&popped);
  }
  if (failure != kShutDown) cuda::check(failure, "freeing the memory of tensors");
}

}  // namespace lissom::ort
