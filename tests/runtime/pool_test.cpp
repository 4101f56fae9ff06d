#include "runtime/cpu/pool.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xmmintrin.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <latch>
#include <limits>
#include <set>
#include <thread>

#include <random>
#include "runtime/programs.h"

namespace lissom::runtime::cpu {
namespace {

using Task = std::function<void(int64_t task, int thread)>;

// A thread is known by its byte of the scratch memory.
struct Step {
  int tasks;
  int threads;
  Task work;
};

void run_steps(const std::vector<Step>& steps, const int32_t* status = nullptr) {
  std::vector<std::byte> scratch(256);
  for (size_t i = 0; i < scratch.size(); ++i) scratch[i] = std::byte(i);
  const Entry entry = [](const int64_t* arguments, int64_t first, int64_t last, void* own,
                         int64_t /*previous*/) {
    const auto& work = *reinterpret_cast<const Task*>(arguments);
    for (int64_t task = first; task < last; ++task) work(task, *static_cast<uint8_t*>(own));
  };
  std::vector<Job> jobs;
  jobs.reserve(steps.size());
  for (const Step& step : steps) {
    jobs.push_back({entry, reinterpret_cast<const int64_t*>(&step.work), step.tasks, step.threads});
  }
  run({jobs, scratch.data(), 1, status});
}

void for_tasks(int tasks, int threads, const Task& work) { run_steps({{tasks, threads, work}}); }

// Ends only if each task gets a thread of its own.
void on_each_thread(int threads, const Task& work) {
  std::latch all(threads);
  for_tasks(threads, threads, [&](int64_t task, int thread) {
    all.arrive_and_wait();
    work(task, thread);
  });
}

bool runs_each_task_once(int tasks, int threads) {
  std::vector<int> runs(tasks);
  for_tasks(tasks, threads,
            [&](int64_t task, int thread) { runs[task] += thread < threads ? 1 : 9; });
  return runs == std::vector(tasks, 1);
}

// The state letter of each of the pool's threads.
std::string worker_states() {
  std::string states;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(thread.path() / "stat") >> id >> name >> state;
    if (name == "(lissom)") states += state;
  }
  return states;
}

bool holds_in_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) _exit(condition() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Pool, RunsEachTaskOnce) {
  for (int round = 0; round < 50; ++round) {
    for (const int tasks : {1, 2, 3, 7, 64, 1009}) {
      for (const int threads : {1, 2, 5}) ASSERT_TRUE(runs_each_task_once(tasks, threads));
    }
  }
}

TEST(Pool, RunsEachOfVeryManyTasksOnce) {
  for (const int tasks : {65'535, 65'536, 200'003}) EXPECT_TRUE(runs_each_task_once(tasks, 3));
}

TEST(Pool, EachJobOfAChainStartsWhenTheOneBeforeHasEnded) {
  std::mt19937 random(std::random_device{}());
  for (int round = 0; round < 300; ++round) {
    std::atomic<int> done = 0;
    std::atomic<int> out_of_turn = 0;
    std::vector<Step> steps;
    int total = 0;
    while (steps.size() < 40) {
      const int tasks = 1 + static_cast<int>(random() % 23);
      steps.push_back({tasks, 1 + static_cast<int>(random() % 5), [&, total, tasks](int64_t, int) {
                         const int position = done++;
                         out_of_turn += position < total || position >= total + tasks ? 1 : 0;
                       }});
      total += tasks;
    }
    run_steps(steps);
    ASSERT_EQ(done, total);
    ASSERT_EQ(out_of_turn, 0);
  }
}

TEST(Pool, AChainEndsWithTheJobThatSetsItsStatus) {
  for (const int failing : {1, 3}) {
    for (const int later : {1, 3}) {
      int32_t status = 0;
      run_steps(
          {{9, failing, [&](int64_t task, int) { std::atomic_ref(status) += task == 4 ? 1 : 0; }},
           {9, later, [](int64_t, int) { ADD_FAILURE(); }}},
          &status);
      EXPECT_EQ(status, 1);
    }
  }
}

TEST(Pool, ALaunchWithLittleWorkStartsNoThread) {
  const auto threads_after = [](int64_t bytes) {
    Program program = example(DeviceKind::Cpu);
    for (runtime::Step& step : program.steps) {
      if (auto* launch = std::get_if<Launch>(&step)) launch->work.bytes = bytes;
    }
    Context(Model(program, {.threads = 2})).run(Case(100, {}).tensors());
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  EXPECT_TRUE(
      holds_in_child([&] { return threads_after(100) == 1 && threads_after(1 << 20) > 1; }));
}

TEST(Pool, EachThreadStartsOnItsOwnPart) {
  for (int round = 0; round < 5; ++round) {
    on_each_thread(4, [](int64_t task, int thread) { EXPECT_EQ(task, thread); });
  }
}

TEST(Pool, OthersTakeOverTheTasksOfAThreadThatIsHeldUp) {
  std::atomic<int> done = 0;
  for_tasks(8, 2, [&](int64_t task, int /*thread*/) {
    while (task == 0 && done < 7) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 8);
}

TEST(Pool, SleepsWhenIdleAndWakesAgain) {
  on_each_thread(3, [](int64_t, int) {});
  ASSERT_GE(worker_states().size(), 2);
  while (worker_states().find_first_not_of('S') != std::string::npos) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  // This time the caller falls asleep, waiting for the others.
  std::atomic<int> done = 0;
  on_each_thread(3, [&](int64_t, int thread) {
    if (thread > 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    ++done;
  });
  EXPECT_EQ(done, 3);
}

TEST(Pool, ACallerThatFindsItBusyRunsAlone) {
  std::set<int> threads;
  on_each_thread(2, [&](int64_t task, int) {
    if (task == 0) for_tasks(100, 2, [&](int64_t, int thread) { threads.insert(thread); });
  });
  EXPECT_EQ(threads, std::set{0});
}

TEST(Pool, StartsAfreshInAChildEvenIfItWasBusy) {
  const auto uses_two_threads = [] {
    std::atomic<int> sum = 0;
    on_each_thread(2, [&](int64_t, int thread) { sum += thread; });
    return sum == 1;
  };
  on_each_thread(2, [&](int64_t task, int) {
    if (task == 0) {
      EXPECT_TRUE(holds_in_child(uses_two_threads));
    }
  });
}

TEST(Pool, StartsNoThreadBeyondTheAffinityMask) {
  EXPECT_TRUE(holds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    Context(Model(example(DeviceKind::Cpu))).run(Case(100, {}).tensors());
    const std::filesystem::directory_iterator threads("/proc/self/task");
    return std::distance(threads, {}) == 1;
  }));
}

TEST(Pool, KernelsFlushDenormalsAndTheCallerKeepsItsOwnState) {
  on_each_thread(2, [](int64_t, int thread) {
    EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON, thread > 0);
  });

  Program program = example(DeviceKind::Cpu);
  launch_from(program, "shift").addresses[1].offset = 0;  // Adds zeros.
  Context context{Model(program)};
  Case given(1, {});
  given.x.set_float(0, std::numeric_limits<float>::denorm_min());
  const unsigned before = _mm_getcsr();
  _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
  const Tensor shifted = context.run(given.tensors())[0];
  EXPECT_EQ(_MM_GET_ROUNDING_MODE(), _MM_ROUND_UP);
  EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE(), _MM_FLUSH_ZERO_OFF);
  _mm_setcsr(before);
  EXPECT_EQ(shifted.get_float(0), 0);
  EXPECT_EQ(shifted.get_float(1), 2);
}

}  // namespace
}  // namespace lissom::runtime::cpu
