#include "runtime/cuda/capture.h"

#include "base/error.h"
#include "runtime/libraries/offloads.h"

namespace lissom::runtime::cuda {
namespace {

constexpr unsigned kNonBlockingStream = 1;
constexpr int kRelaxedCapture = 2;  // It forbids other threads nothing.

struct Capturing {
  Call<Handle, int> begin{"cuStreamBeginCapture_v2"};
  Call<Handle, Handle*> end{"cuStreamEndCapture"};
  Call<Handle*, Handle, const Handle*, size_t, Handle> add_child{"cuGraphAddChildGraphNode"};
};

// On a stream of its own, so that a failure leaves the caller's as it was.
Owned capture(Handle context, const Capturing& api, const SizedLaunch& launch) {
  const Owned stream =
      make(context, driver().create_stream, driver().destroy_stream, kNonBlockingStream);
  Handle graph = nullptr;
  api.begin(stream.get(), kRelaxedCapture);
  try {
    libraries::enqueue(launch, stream.get());
  } catch (const Error&) {
    if (api.end.attempt(stream.get(), &graph)) driver().destroy_graph.attempt(graph);
    throw;
  }
  api.end(stream.get(), &graph);
  return own(context, graph, driver().destroy_graph);
}

}  // namespace

Handle add_captured(Handle context, Handle graph, const SizedLaunch& launch) {
  if (!launch.call->can_be_captured()) return nullptr;
  try {
    static const Capturing api;
    const Owned child = capture(context, api, launch);
    Handle node = nullptr;
    api.add_child(&node, graph, nullptr, 0, child.get());
    return node;
  } catch (const Error&) {
    return nullptr;  // A fault of the call itself shows again when it is queued directly.
  }
}

}  // namespace lissom::runtime::cuda
