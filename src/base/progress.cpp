#include "base/progress.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "base/str.h"

namespace lissom {
namespace {

thread_local ProgressWatch* current_watch = nullptr;

}  // namespace

ProgressStage::ProgressStage(std::string_view name, int64_t total)
    : name_(name), total_(total), watch_(current_watch) {
  if (watch_ == nullptr) return;
  watch_->poll();
  outer_ = watch_->innermost_;
  watch_->draw(spell());
  watch_->innermost_ = this;
}

ProgressStage::~ProgressStage() {
  if (watch_ == nullptr) return;
  watch_->innermost_ = outer_;
  watch_->draw(outer_ != nullptr ? outer_->spell() : "");
}

void ProgressStage::advance() {
  ++done_;
  if (watch_ == nullptr || watch_ != current_watch) return;
  watch_->poll();
  watch_->draw(spell());
}

std::string ProgressStage::spell() const {
  return str("{}: {}{}", outer_ != nullptr ? outer_->spell() : "lissom", name_,
             total_ > 0 ? str(" {}/{}", done_.load(), total_) : "");
}

ProgressWatch::ProgressWatch(std::function<void()> poll)
    : poll_(std::move(poll)),
      is_on_terminal_(isatty(STDERR_FILENO) != 0),
      outer_(std::exchange(current_watch, this)) {}

ProgressWatch::~ProgressWatch() { current_watch = outer_; }

// Python's poll waits for the interpreter's lock.
void ProgressWatch::poll() {
  constexpr double kSecondsBetween = 0.05;
  if (!poll_ || since_poll_.seconds() < kSecondsBetween) return;
  poll_();
  since_poll_ = {};
}

// The cursor stays at the start of the line, so that a warning takes the line's place.
void ProgressWatch::draw(std::string line) {
  constexpr size_t kWidth = 79;
  if (!is_on_terminal_) return;
  line = line.substr(0, kWidth);
  std::fputs(str("{:<{}}\r", line, std::exchange(drawn_, line.size())).c_str(), stderr);
}

}  // namespace lissom
