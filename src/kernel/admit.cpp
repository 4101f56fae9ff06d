#include "kernel/admit.h"

#include "base/error.h"
#include "kernel/intrinsics.h"
#include "kernel/place.h"
#include "kernel/texture.h"
#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kLargestCluster = 16;
constexpr int kLongestUnrolled = 4096;
constexpr int kMostLocalBytes = 1 << 18;

// The tensor cores of sm_90 and of sm_100 each have instructions that no later GPU has.
bool is_of_one_generation(std::string_view name) {
  return name.starts_with("tcgen05") ||
         (name.starts_with("warpgroup") && name != "warpgroup_fence");
}

void admit_intrinsic(const std::string& name, const Target& target) {
  if (name == "barrier" && target.is_gpu()) return;
  const Intrinsic* known = find_intrinsic(name);
  const Intrinsic entry = known != nullptr ? *known : Intrinsic{name, DeviceKind::Cuda};  // PTX.
  if (entry.device && entry.device != target.device) {
    fail("@{} is for the device {}, and the target is {}", name, *entry.device, target.name);
  }
  const bool is_exact = is_of_one_generation(name);
  if (target.architecture < entry.lowest_architecture ||
      (is_exact && target.architecture != entry.lowest_architecture)) {
    fail("@{} needs {} {}{}, and the target is {}", name,
         target.is_gpu() ? "the architecture" : "the level", entry.lowest_architecture,
         is_exact ? "" : " or later", target.name);
  }
}

void admit_count(const Buffer& buffer, int lanes, const Dim& count, const Target& target) {
  if (!target.is_gpu() || count == lanes) return;
  fail("a GPU cannot access part of a vector of {}; use if= in place of count=", buffer->name);
}

void admit_statement(const Statement& statement, const Target& target) {
  Expr root;
  if (const auto* let = statement.as<Let>()) root = let->value;
  if (const auto* bind = statement.as<Bind>()) root = bind->value;
  if (const auto* effect = statement.as<Do>()) root = effect->call;
  if (const auto* store = statement.as<Store>()) {
    root = store->value;
    admit_count(store->buffer, root.type().lanes, store->count, target);
  }
  const auto* loop = statement.as<For>();
  if (loop != nullptr && loop->unrolled && loop->index.extent().value() > kLongestUnrolled) {
    fail("the loop over {} has more than {} steps to unroll", loop->index, kLongestUnrolled);
  }
  const auto* made = statement.as<Allocate>();
  if (made != nullptr && made->buffer->scope == Scope::Local &&
      product(made->buffer->shape).value() > kMostLocalBytes / size_of(made->buffer->dtype)) {
    fail("the local buffer {} has more than {} bytes", made->buffer->name, kMostLocalBytes);
  }
  for (const Expr& node : post_order({&root, root ? 1U : 0U})) {
    if (node->kind == ExprKind::Intrinsic) admit_intrinsic(node->name, target);
    if (node->kind == ExprKind::Load)
      admit_count(node->buffer, node.type().lanes, node->count, target);
  }
}

void admit_gpu_launch(const Kernel& kernel, const Target& target) {
  if (kernel.thread.extent().value() > kMostThreads)
    fail("a block has at most {} threads", kMostThreads);
  const int largest = target.has_clusters() ? kLargestCluster : 1;
  if (kernel.cluster > largest) {
    fail("it has clusters of {} blocks, and {} allows {}", kernel.cluster, target.name, largest);
  }
  const int64_t shared = shared_layout(kernel).bytes.range().min;
  if (shared > target.shared_bytes) {
    fail("it needs {} bytes of shared memory, and {} has {}", shared, target.name,
         target.shared_bytes);
  }
}

}  // namespace

void admit(const Kernel& kernel, const Target& target) {
  admit_textures(kernel, target);
  if (target.is_gpu()) with_context(place_of(kernel), [&] { admit_gpu_launch(kernel, target); });
  for_each_statement(kernel.body, [&](const Statement& statement) {
    with_context(place_of(kernel, statement), [&] { admit_statement(statement, target); });
  });
}

}  // namespace lissom::kernel
