// CUDA streams and events, as ONNX Runtime orders work with them.
#pragma once

#include "gpu.h"

namespace lissom::ort {

class Stream : public Callbacks<OrtSyncStreamImpl> {
 public:
  // `borrowed` is a stream of the user's, or null for a new one.
  Stream(Gpu& gpu, cuda::Handle borrowed);

 private:
  void* handle() const { return handle_; }
  void flush() { gpu_.wait(handle_); }
  void end_run() {}
  void make_notification(OrtSyncNotificationImpl** made);
  void release();

  Gpu& gpu_;
  cuda::Owned owned_;
  cuda::Handle handle_;
};

}  // namespace lissom::ort
