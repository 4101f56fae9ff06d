#include "stream.h"

namespace lissom::ort {
namespace {

class Notification : public Callbacks<OrtSyncNotificationImpl> {
 public:
  Notification(cuda::Handle context, cuda::Handle stream) : context_(context), stream_(stream) {
    const cuda::Current current(context_);
    event_ = cuda::make_event(context_, cuda::kEventWithoutTime);
    serve<"OrtSyncNotificationImpl::Activate", &Notification::activate>(Activate);
    serve<"OrtSyncNotificationImpl::WaitOnDevice", &Notification::wait_on>(WaitOnDevice);
    serve<"OrtSyncNotificationImpl::WaitOnHost", &Notification::wait>(WaitOnHost);
    serve<"OrtSyncNotificationImpl::Release", &Notification::release>(Release);
  }

 private:
  void activate() {
    const cuda::Current current(context_);
    cuda::driver().record_event(event_.get(), stream_);
  }

  void wait_on(OrtSyncStream* consumer) {
    const cuda::Current current(context_);
    cuda::driver().wait_for_event(Ort::GetApi().SyncStream_GetHandle(consumer), event_.get(), 0);
  }

  void wait() {
    const cuda::Current current(context_);
    cuda::driver().synchronize_event(event_.get());
  }

  void release() { delete this; }

  cuda::Handle context_;
  cuda::Handle stream_;
  cuda::Owned event_;
};

}  // namespace

Stream::Stream(Gpu& gpu, cuda::Handle borrowed) : gpu_(gpu), handle_(borrowed) {
  if (borrowed == nullptr) {
    const cuda::Current current(gpu.context());
    const cuda::Driver& api = cuda::driver();
    // It is a blocking stream, so it waits for inputs that were made on the default stream.
    owned_ = cuda::make(gpu.context(), api.create_stream, api.destroy_stream, 0U);
    handle_ = owned_.get();
  }
  serve<"OrtSyncStreamImpl::GetHandle", &Stream::handle>(GetHandle);
  serve<"OrtSyncStreamImpl::Flush", &Stream::flush>(Flush);
  serve<"OrtSyncStreamImpl::OnSessionRunEnd", &Stream::end_run>(OnSessionRunEnd);
  serve<"OrtSyncStreamImpl::CreateNotification", &Stream::make_notification>(CreateNotification);
  serve<"OrtSyncStreamImpl::Release", &Stream::release>(Release);
}

void Stream::make_notification(OrtSyncNotificationImpl** made) {
  *made = new Notification(gpu_.context(), handle_);
}

// Otherwise the backlog would keep memory for a stream that nobody will wait for again.
void Stream::release() {
  const std::unique_ptr<Stream> self(this);
  flush();
}

}  // namespace lissom::ort
