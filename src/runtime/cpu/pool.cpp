#include "runtime/cpu/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"

namespace lissom::runtime::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// A waiting thread first keeps its core, then offers it to other threads, then sleeps. Waking
// takes tens of microseconds, so the gaps between a model's kernels must not put it to sleep.
constexpr std::chrono::microseconds kYieldAfter{30};
constexpr std::chrono::microseconds kSleepAfter{1000};

constexpr size_t kLinePair = 128;  // Cache lines are fetched in pairs.

// Lets one thread wait for a condition that others make true.
class Waiter {
 public:
  template <class Condition>
  void wait_until(const Condition& holds) {
    if (holds()) return;
    const Clock::time_point start = Clock::now();
    for (Clock::duration waited{}; waited < kSleepAfter; waited = Clock::now() - start) {
      for (int i = 0; i < 32; ++i) {
        if (holds()) return;
        _mm_pause();
      }
      if (waited > kYieldAfter) std::this_thread::yield();
    }
    for (asleep_ = 1; !holds(); asleep_ = 1) futex(FUTEX_WAIT_PRIVATE);
    asleep_ = 0;
  }

  // The write that made the condition true must be sequentially consistent, or fenced.
  void wake() {
    if (asleep_ == 1 && asleep_.exchange(0) == 1) futex(FUTEX_WAKE_PRIVATE);
  }

 private:
  // Sleeps while the word is 1, or wakes 1 thread.
  void futex(int operation) { syscall(SYS_futex, &asleep_, operation, 1, nullptr, nullptr, 0); }

  std::atomic<uint32_t> asleep_ = 0;
};

struct alignas(8) Tasks {
  int32_t first = 0;
  int32_t last = 0;
  int32_t count() const { return last - first; }
};

// One thread's part of a job. It takes tasks from the front, and helpers take from the back.
struct alignas(kLinePair) Share {
  Tasks claim(bool from_front) {
    Tasks left = unclaimed.load(std::memory_order_relaxed);
    while (left.count() > 0) {
      // Claims shrink as the work runs out: few of them, and yet all threads end together.
      const int32_t count = std::max(left.count() / 4, 1);
      const int32_t split = from_front ? left.first + count : left.last - count;
      const Tasks front = {left.first, split};
      const Tasks back = {split, left.last};
      if (unclaimed.compare_exchange_weak(left, from_front ? back : front)) {
        return from_front ? front : back;
      }
    }
    return {};
  }

  std::atomic<Tasks> unclaimed;
  Waiter owner;
};
static_assert(std::atomic<Tasks>::is_always_lock_free);

// Threads inherit the mask, and so never take signals that are meant for the application.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    // A fault must still reach a debugger's or a sanitizer's handler, as must a profiler's tick.
    for (const int kept : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&all, kept);
    pthread_sigmask(SIG_BLOCK, &all, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

// A job ends when its tasks are done, not when every thread has looked in, so a thread that is
// asleep or has lost its core delays nobody. A thread may read `job_` only while it holds tasks
// that it has not yet counted as done, since only that keeps the job from ending.
class Pool {
 public:
  bool try_run(const Job& job) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    try {
      start_workers(job.threads);
    } catch (const std::system_error& error) {
      busy_.store(false, std::memory_order_release);
      fail("cannot start {} threads: {}", job.threads, error.what());
    }
    share_out(job);
    finish(work_on(0) + help(0));
    shares_[0].owner.wait_until([this] { return unfinished_ == 0; });
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  void start_workers(int threads) {
    if (threads <= workers_ + 1) return;
    const SignalsBlocked blocked;
    for (; workers_ + 1 < threads; ++workers_)
      std::thread(&Pool::serve, this, workers_ + 1).detach();
  }

  void share_out(const Job& job) {
    job_ = job;
    unfinished_.store(job.tasks, std::memory_order_relaxed);
    const auto start_of = [&](int64_t thread) {
      return static_cast<int32_t>((job.tasks * thread + job.threads - 1) / job.threads);
    };
    for (int i = 0; i < job.threads; ++i) {
      shares_[i].unclaimed.store({start_of(i), start_of(i + 1)}, std::memory_order_release);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (int i = 1; i < job.threads; ++i) shares_[i].owner.wake();
  }

  [[noreturn]] void serve(int self) {
    pthread_setname_np(pthread_self(), "lissom");
    const KernelArithmetic arithmetic;
    Share& share = shares_[self];
    for (;;) {
      share.owner.wait_until([&] { return share.unclaimed.load().count() > 0; });
      if (const int32_t done = work_on(self); done > 0) finish(done + help(self));
    }
  }

  int32_t work_on(int self) { return drain(self, self); }

  int32_t help(int self) {
    int32_t done = 0;
    for (int i = 1; i < job_.threads; ++i) done += drain(self, (self + i) % job_.threads);
    return done;
  }

  int32_t drain(int self, int owner) {
    int64_t previous = -1;
    for (int32_t done = 0;;) {
      const Tasks tasks = shares_[owner].claim(self == owner);
      if (tasks.count() == 0) return done;
      job_.entry(job_.arguments, tasks.first, tasks.last, job_.scratch + self * job_.scratch_bytes,
                 previous);
      previous = tasks.last - 1;
      done += tasks.count();
    }
  }

  void finish(int32_t done) {
    if (unfinished_.fetch_sub(done) == done) shares_[0].owner.wake();
  }

  std::array<Share, kMostThreads> shares_;
  alignas(kLinePair) Job job_;
  alignas(kLinePair) std::atomic<int32_t> unfinished_ = 0;
  alignas(kLinePair) std::atomic<bool> busy_ = false;
  int workers_ = 0;
};

// It needs no destructor, so its threads may outlive main().
constinit Pool pool;

// A child of fork() has none of the threads, and nobody in it is using the pool.
[[maybe_unused]] const int kResetInChild =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

}  // namespace

void run(const Job& job) {
  Job trimmed = job;
  trimmed.threads = std::min(job.threads, job.tasks);
  if (trimmed.threads > 1 && pool.try_run(trimmed)) return;
  job.entry(job.arguments, 0, job.tasks, job.scratch, -1);
}

KernelArithmetic::KernelArithmetic() : saved_(_mm_getcsr()) {
  constexpr unsigned kDenormalsAreZero = 0x40;
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
}

KernelArithmetic::~KernelArithmetic() { _mm_setcsr(saved_); }

}  // namespace lissom::runtime::cpu
