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
#include <limits>
#include <thread>

#include "base/error.h"

namespace lissom::runtime::cpu {
namespace {

using Clock = std::chrono::steady_clock;

// A waiting thread first keeps its core, then offers it to other threads, then sleeps. Waking
// takes tens of microseconds, so the gaps between a model's kernels must not put it to sleep.
constexpr std::chrono::microseconds kYieldAfter{30};
constexpr std::chrono::microseconds kSleepAfter{1000};
// Looking into others' parts slows their owners, so a thread first waits for the job to end.
constexpr std::chrono::nanoseconds kHelpAfter{1500};

constexpr size_t kLinePair = 128;  // Cache lines are fetched in pairs.

// Looks a few times, in well under a microsecond.
template <class Condition>
bool spin_for(const Condition& holds) {
  for (int i = 0; i < 8; ++i) {
    if (holds()) return true;
    _mm_pause();
  }
  return false;
}

// Lets one thread wait for a condition that others make true.
class Waiter {
 public:
  template <class Condition>
  void wait_until(const Condition& holds) {
    if (holds()) return;
    const Clock::time_point start = Clock::now();
    for (Clock::duration waited{}; waited < kSleepAfter; waited = Clock::now() - start) {
      if (spin_for(holds)) return;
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

// A job's tasks are dealt out in units of one or more, so that these two each fit one atomic word.
constexpr int kMostUnits = std::numeric_limits<uint16_t>::max();

// The job that is open. With no units, it says that a chain has ended.
struct alignas(8) Round {
  uint32_t number = 0;
  uint16_t units = 0;
  uint16_t threads = 0;
};

// Units of a round, from `first` up to `last`.
struct alignas(8) Part {
  uint32_t round = 0;
  uint16_t first = 0;
  uint16_t last = 0;
  int count() const { return last - first; }
};

static_assert(std::atomic<Round>::is_always_lock_free && std::atomic<Part>::is_always_lock_free);

Part part_of(Round round, int thread) {
  const auto start = [&](int i) { return static_cast<uint16_t>(round.units * i / round.threads); };
  return {round.number, start(thread), start(thread + 1)};
}

int threads_for(const Job& job) { return std::min(job.threads, job.tasks); }

bool has_failed(const Chain& chain) { return chain.status != nullptr && *chain.status != 0; }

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

// No thread leads: whichever ends a job opens the next, by writing one word that the others watch.
// Each works out its own part from that word, so a job in which nobody is late moves two cache
// lines between the cores, `unfinished_` and `round_`.
//
// A job ends when its tasks are done, not when every thread has looked in, so a thread that is
// asleep or has lost its core delays nobody. A thread may read `job_` and `chain_` only while it
// holds units that it has not yet counted as done, since only that keeps the job from ending.
class Pool {
 public:
  bool try_run(const Chain& chain, int threads) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    try {
      start_workers(threads);
    } catch (const std::system_error& error) {
      busy_.store(false, std::memory_order_release);
      fail("cannot start {} threads: {}", threads, error.what());
    }
    chain_ = chain;
    open(chain.jobs.data(), 0);
    for (Round round = round_; round.units > 0; round = wait_after(round, 0)) take_part(round, 0);
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct Seat {
    // What is left of this thread's part. One of another round means that all of it is.
    alignas(kLinePair) std::atomic<Part> unclaimed;
    alignas(kLinePair) Waiter waiter;
  };

  void start_workers(int threads) {
    if (threads <= workers_ + 1) return;
    const SignalsBlocked blocked;
    for (; workers_ + 1 < threads; ++workers_)
      std::thread(&Pool::serve, this, workers_ + 1, round_.load()).detach();
  }

  [[noreturn]] void serve(int self, Round round) {
    pthread_setname_np(pthread_self(), "lissom");
    const KernelArithmetic arithmetic;
    for (;;) take_part(round = wait_after(round, self), self);
  }

  Round wait_after(Round last, int self) {
    Round round;
    seats_[self].waiter.wait_until([&] {
      round = round_;
      return round.number != last.number && self < round.threads;
    });
    return round;
  }

  // Jobs for one thread are done on the way.
  void open(const Job* next, int self) {
    const Job* const end = chain_.jobs.data() + chain_.jobs.size();
    for (; next != end && threads_for(*next) == 1 && !has_failed(chain_); ++next) {
      next->entry(next->arguments, 0, next->tasks, scratch_of(self), -1);
    }
    Round round = {.number = round_.load(std::memory_order_relaxed).number + 1, .threads = 1};
    if (next != end && !has_failed(chain_)) {
      round.units = static_cast<uint16_t>(std::min(next->tasks, kMostUnits));
      round.threads = static_cast<uint16_t>(threads_for(*next));
    }
    // Numbers wrap around, and a seat that has long been idle must not seem to be of this round.
    if (round.number % (1U << 31) == 0) {
      for (Seat& seat : seats_) seat.unclaimed = Part{.round = round.number - 1};
    }
    unfinished_.store(round.units, std::memory_order_relaxed);
    job_ = next;
    round_ = round;
    for (int i = 0; i < round.threads; ++i) seats_[i].waiter.wake();
  }

  void take_part(Round round, int self) {
    work_on(round, self, self);
    const auto has_ended = [&] { return round_.load().number != round.number; };
    for (const Clock::time_point start = Clock::now(); Clock::now() - start < kHelpAfter;) {
      if (spin_for(has_ended)) return;
    }
    for (int i = 1; i < round.threads && !has_ended(); ++i) {
      work_on(round, (self + i) % round.threads, self);
    }
  }

  void work_on(Round round, int owner, int self) {
    int done = 0;
    int64_t previous = -1;
    for (Part part; (part = claim(round, owner, self == owner)).count() > 0; done += part.count()) {
      const auto task_at = [&](int64_t unit) { return unit * job_->tasks / round.units; };
      job_->entry(job_->arguments, task_at(part.first), task_at(part.last), scratch_of(self),
                  previous);
      previous = task_at(part.last) - 1;
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) open(job_ + 1, self);
  }

  // An owner takes from the front of its part, and helpers from the back.
  Part claim(Round round, int owner, bool from_front) {
    std::atomic<Part>& unclaimed = seats_[owner].unclaimed;
    for (Part seen = unclaimed;;) {
      const bool is_untouched = seen.round != round.number;
      // A round cannot end without changing this seat, so the exchange below fails if it ends
      // later.
      if (is_untouched && round_.load().number != round.number) return {};
      Part front = is_untouched ? part_of(round, owner) : seen;
      if (front.count() == 0) return {};
      // Claims shrink as the work runs out: few of them, and yet all threads end together.
      const int count = std::max(front.count() / 4, 1);
      Part back = front;
      front.last = back.first = from_front ? front.first + count : front.last - count;
      if (unclaimed.compare_exchange_weak(seen, from_front ? back : front)) {
        return from_front ? front : back;
      }
    }
  }

  std::byte* scratch_of(int thread) const { return chain_.scratch + thread * chain_.scratch_bytes; }

  std::array<Seat, kMostThreads> seats_;
  alignas(kLinePair) std::atomic<Round> round_;
  const Job* job_ = nullptr;
  Chain chain_;
  alignas(kLinePair) std::atomic<int> unfinished_ = 0;
  alignas(kLinePair) std::atomic<bool> busy_ = false;
  int workers_ = 0;
};

// It needs no destructor, so its threads may outlive main().
constinit Pool pool;

// A child of fork() has none of the threads, and nobody in it is using the pool.
[[maybe_unused]] const int kResetInChild =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&pool); });

}  // namespace

void run(const Chain& chain) {
  int threads = 1;
  for (const Job& job : chain.jobs) threads = std::max(threads, threads_for(job));
  if (threads > 1 && pool.try_run(chain, threads)) return;
  for (const Job& job : chain.jobs) {
    if (!has_failed(chain)) job.entry(job.arguments, 0, job.tasks, chain.scratch, -1);
  }
}

KernelArithmetic::KernelArithmetic() : saved_(_mm_getcsr()) {
  constexpr unsigned kDenormalsAreZero = 0x40;
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
}

KernelArithmetic::~KernelArithmetic() { _mm_setcsr(saved_); }

}  // namespace lissom::runtime::cpu
