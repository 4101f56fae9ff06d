// Showing how far a compile has got, and giving its caller the chance to stop it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace lissom {

class ProgressWatch;

// A part of the work of the thread that makes it. Stages nest, and cost nothing unless a watch
// lives on that thread. Its constructor and advance() throw what the watch's poll does.
class ProgressStage {
 public:
  // The name must outlive it. With a total of 0, only the name is shown.
  explicit ProgressStage(std::string_view name, int64_t total = 0);
  ProgressStage(const ProgressStage&) = delete;
  ProgressStage& operator=(const ProgressStage&) = delete;
  ~ProgressStage();

  // From any thread.
  void advance();

 private:
  std::string spell() const;

  std::string_view name_;
  int64_t total_;
  std::atomic<int64_t> done_ = 0;
  ProgressWatch* watch_;
  const ProgressStage* outer_ = nullptr;
};

// While it lives, its thread's stages are one line of the standard error, if that is a terminal.
// They wipe it as they end.
class ProgressWatch {
 public:
  // `poll` is called often, on this thread. To stop the work it throws, but not an Error: those may
  // be taken for the failure of one part.
  explicit ProgressWatch(std::function<void()> poll);
  ProgressWatch(const ProgressWatch&) = delete;
  ProgressWatch& operator=(const ProgressWatch&) = delete;
  ~ProgressWatch();

 private:
  friend ProgressStage;

  void poll();
  void draw(std::string line);

  std::function<void()> poll_;
  Stopwatch since_poll_;
  bool is_on_terminal_;
  size_t drawn_ = 0;  // Characters.
  const ProgressStage* innermost_ = nullptr;
  ProgressWatch* outer_;
};

}  // namespace lissom
