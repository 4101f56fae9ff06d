#include "runtime/stop.h"

#include <utility>

#include "base/error.h"

namespace lissom::runtime {
namespace {

thread_local const StopRequest* current = nullptr;

}  // namespace

StopRequest::StopRequest(bool (*should_stop)(void* data), void* data)
    : should_stop_(should_stop), data_(data), outer_(std::exchange(current, this)) {}

StopRequest::~StopRequest() { current = outer_; }

bool StopRequest::may_come() { return current != nullptr && current->should_stop_ != nullptr; }

void StopRequest::stop_if_asked() {
  if (may_come() && current->should_stop_(current->data_)) fail("the caller stopped the run");
}

}  // namespace lissom::runtime
