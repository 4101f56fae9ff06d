// Lets the caller of a run stop it.
#pragma once

namespace lissom::runtime {

// While it lives, the runs on its thread ask `should_stop`, which may be null.
class StopRequest {
 public:
  StopRequest(bool (*should_stop)(void* data), void* data);
  StopRequest(const StopRequest&) = delete;
  StopRequest& operator=(const StopRequest&) = delete;
  ~StopRequest();

  static bool may_come();
  // Throws an Error if the caller wants that.
  static void stop_if_asked();

 private:
  bool (*should_stop_)(void* data);
  void* data_;
  const StopRequest* outer_;  // An external function may run another model.
};

}  // namespace lissom::runtime
