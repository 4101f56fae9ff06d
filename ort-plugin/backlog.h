// Which streams of a GPU may still be working, as far as the host knows.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>

namespace lissom::ort {

// ONNX Runtime frees a tensor once its last user is queued, not done. This tells when its memory
// may go to another stream, with no word to the driver. Threads may share it.
class Backlog {
 public:
  // Counts the pieces of work that have been queued on any stream.
  using Time = uint64_t;

  Time now() const;
  void note_queued(void* stream);
  void note_done(void* stream, Time up_to);

  bool is_busy(void* stream) const;
  // Whether all that was queued until `time` is done, or else is on `stream`, which may be null.
  bool comes_after(Time time, void* stream) const;

 private:
  struct Pending {
    Time first;
    Time last;
  };

  mutable std::mutex mutex_;
  Time now_ = 0;
  std::map<void*, Pending> pending_;
};

}  // namespace lissom::ort
