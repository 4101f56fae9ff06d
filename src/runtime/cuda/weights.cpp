#include "runtime/cuda/weights.h"

#include <map>
#include <mutex>
#include <tuple>

#include "runtime/alignment.h"

namespace lissom::runtime::cuda {
namespace {

using Copy = std::shared_ptr<const void>;

// One allocation. It keeps its sources, so that no other constant can get their addresses.
struct Upload {
  Owned memory;
  std::vector<SharedBytes> sources;
};

// The copies that are in use anywhere in the process.
class Copies {
 public:
  Copy find(Handle context, const SharedBytes& source) {
    const std::scoped_lock lock(mutex_);
    const auto found = copies_.find({context, source.data.get(), source.size});
    return found != copies_.end() ? found->second.lock() : nullptr;
  }

  void add(Handle context, std::span<const SharedBytes> sources, std::span<const Copy> copies) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    for (size_t i = 0; i < sources.size(); ++i) {
      copies_[{context, sources[i].data.get(), sources[i].size}] = copies[i];
    }
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<Handle, const void*, size_t>, std::weak_ptr<const void>> copies_;
};

}  // namespace

Weights::Weights(Handle context, std::span<const SharedBytes> constants,
                 const std::function<Owned(int64_t bytes)>& allocate) {
  static Copies in_use;
  int64_t missing = kPlacementAlignment;
  for (const SharedBytes& constant : constants) {
    copies_.push_back(in_use.find(context, constant));
    if (!copies_.back()) missing += padded(std::ssize(constant.text()));
  }

  const auto upload = std::make_shared<Upload>(Upload{allocate(missing)});
  auto* next = static_cast<std::byte*>(upload->memory.get());
  for (size_t i = 0; i < constants.size(); ++i) {
    if (!copies_[i]) {
      const SharedBytes& source = upload->sources.emplace_back(constants[i]);
      if (source.size > 0) driver().copy(next, source.data.get(), source.size, nullptr);
      copies_[i] = Copy(upload, next);
      next += padded(std::ssize(source.text()));
    }
    addresses_.push_back(copies_[i].get());
  }
  driver().synchronize_stream(nullptr);
  in_use.add(context, constants, copies_);
}

}  // namespace lissom::runtime::cuda
