#include "runtime/cpu/device.h"

#include <cpuid.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstring>

#include "base/aligned.h"
#include "base/error.h"
#include "base/parallel.h"
#include "runtime/cpu/level.h"
#include "runtime/cpu/peaks.h"
#include "runtime/cpu/pool.h"
#include "runtime/libraries/offloads.h"
#include "runtime/stop.h"

namespace lissom::runtime::cpu {
namespace {

std::string brand() {
  std::array<unsigned, 13> words{};  // Three leaves of four registers, and a terminator.
  for (size_t i = 0; i < 12; i += 4) {
    __get_cpuid(0x80000002 + i / 4, &words[i], &words[i + 1], &words[i + 2], &words[i + 3]);
  }
  std::string name = reinterpret_cast<const char*>(words.data());
  name.erase(name.find_last_not_of(' ') + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name.empty() ? "this CPU" : name;
}

std::shared_ptr<void> allocate_on_host(int64_t bytes) {
  // Kernels stride through large arrays, which small pages would make miss the TLB.
  constexpr int64_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  auto block = allocate_aligned(bytes, large ? kHugePage : kPlacementAlignment);
  if (large) madvise(block.get(), bytes, MADV_HUGEPAGE);
  return block;
}

// Sharing a launch with one more thread costs about as much as this much of its work.
int useful_threads(const SizedLaunch& launch, int most) {
  constexpr int64_t kBytes = 8 << 10;
  constexpr int64_t kFlops = 64 << 10;
  if (launch.bytes <= 0) return most;  // Its work is not known.
  return static_cast<int>(
      std::min<int64_t>(1 + launch.bytes / kBytes + launch.flops / kFlops, most));
}

// Kept from run to run, so that all the threads have them in their caches.
struct Jobs final : Recording {
  std::vector<Job> list;
};

class CpuQueue final : public Queue {
 public:
  CpuQueue(std::span<const Image> images, const libraries::Offloads& offloads, int threads)
      : images_(images), offloads_(offloads), threads_(threads) {}

  int32_t* status() override { return &status_; }

  void admit(const SizedLaunch& launch) override {
    int32_t tasks = 1;
    for (const int64_t count : launch.grid) {
      if (__builtin_mul_overflow(tasks, count, &tasks)) {
        fail_at(launch.step->origin, str("{} tasks are too many for one kernel", launch.grid));
      }
    }
    if (launch.shared_bytes <= scratch_bytes_) return;
    int64_t total = 0;
    if (__builtin_mul_overflow(launch.shared_bytes, threads_ + 1, &total)) {
      fail_at(launch.step->origin, str("cannot allocate {} bytes of memory", launch.shared_bytes));
    }
    scratch_ = allocate_on_host(padded(launch.shared_bytes) * threads_);
    scratch_bytes_ = padded(launch.shared_bytes);
  }

  std::shared_ptr<libraries::Call> hand_over(const Launch& launch,
                                             const SymbolValues& value_of) override {
    return offloads_.prepare(launch, value_of);
  }

  void use(Stream /*stream*/) override {}
  void copy(void* to, const void* from, int64_t bytes) override { std::memcpy(to, from, bytes); }
  void fill(void* to, uint8_t byte, int64_t bytes) override { std::memset(to, byte, bytes); }
  void drain() override {}
  void leave() override {}
  void wait() override {}
  Completion completion() const override {
    return [](void* /*stream*/) {};
  }

  bool launch(SizedProgram& program) override {
    const size_t count = program.launches().size();
    const size_t at_once = StopRequest::may_come() ? 1 : count;
    for (size_t first = 0; first < count && status_ == 0; first += at_once) {
      StopRequest::stop_if_asked();
      run_launches(program, first, first + at_once);
    }
    return false;
  }

  std::vector<double> time(SizedProgram& program, int repeats) override {
    using Clock = std::chrono::steady_clock;
    launch(program);  // Warms the caches and the pool.
    const std::span<const Job> launches = jobs_of(program);
    std::vector<std::vector<double>> samples(launches.size());
    for (int repeat = 0; repeat < repeats; ++repeat) {
      for (size_t i = 0; i < launches.size(); ++i) {
        const Clock::time_point start = Clock::now();
        run_launches(program, i, i + 1);
        samples[i].push_back(std::chrono::duration<double>(Clock::now() - start).count());
      }
    }
    std::vector<double> seconds(launches.size());
    std::ranges::transform(samples, seconds.begin(), median);
    return seconds;
  }

 private:
  // The kernels between two calls of libraries are one chain.
  void run_launches(SizedProgram& program, size_t first, size_t end) {
    const std::span<const SizedLaunch> launches = program.launches();
    for (size_t next = first; first < end && status_ == 0; first = next) {
      if (launches[first].call) {
        libraries::enqueue(launches[next++], nullptr);
        continue;
      }
      while (next < end && !launches[next].call) ++next;
      const KernelArithmetic arithmetic;
      run(chain_of(jobs_of(program).subspan(first, next - first)));
    }
  }

  std::span<const Job> jobs_of(SizedProgram& program) const {
    if (!program.recording) {
      auto jobs = std::make_unique<Jobs>();
      for (const SizedLaunch& launch : program.launches()) {
        jobs->list.push_back(
            {.entry = launch.call ? nullptr : images_[launch.step->kernel].entry(),
             .arguments = launch.arguments.data(),
             .tasks = static_cast<int32_t>(launch.grid[0] * launch.grid[1] * launch.grid[2]),
             .threads = useful_threads(launch, threads_)});
      }
      program.recording = std::move(jobs);
    }
    return static_cast<const Jobs&>(*program.recording).list;
  }

  // It stops at a bad index, so that the error names the first kernel that went wrong.
  Chain chain_of(std::span<const Job> jobs) const {
    return {jobs, static_cast<std::byte*>(scratch_.get()), scratch_bytes_, &status_};
  }

  std::span<const Image> images_;
  const libraries::Offloads& offloads_;
  int threads_;
  int32_t status_ = 0;
  std::shared_ptr<void> scratch_;
  int64_t scratch_bytes_ = 0;  // Of one thread.
};

class CpuDevice final : public Device {
 public:
  CpuDevice(Program loaded, DeviceInfo found, const LoadOptions& chosen)
      : Device(std::move(loaded), std::move(found), chosen) {
    for (const Code& code : program.code) {
      with_context("kernel " + code.name, [&] { images_.emplace_back(code.bytes.text()); });
    }
    for (const SharedBytes& constant : program.constants) constants_.push_back(constant.data.get());
  }

  std::span<const void* const> constants() const override { return constants_; }

  std::unique_ptr<Queue> make_queue() const override {
    return std::make_unique<CpuQueue>(images_, offloads_, threads());
  }

  Peaks peaks(int64_t working_bytes) const override {
    return measure_peaks(threads(), working_bytes);
  }

  std::shared_ptr<void> allocate(int64_t bytes, Stream /*stream*/) const override {
    return allocate_on_host(bytes);
  }

  void copy(void* to, const void* from, int64_t bytes, Stream /*stream*/) const override {
    std::memcpy(to, from, bytes);
  }

 private:
  int threads() const {
    return options.threads > 0 ? options.threads : std::min(info.processors, kMostThreads);
  }

  std::vector<Image> images_;
  std::vector<const void*> constants_;
  libraries::Offloads offloads_{program, info};
};

}  // namespace

DeviceInfo describe() {
  const Level level = find_level();
  return {.kind = DeviceKind::Cpu,
          .name = brand(),
          .target = level.target,
          .architecture = level.number,
          .processors = available_cpus(),
          .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)};
}

std::shared_ptr<const Device> load(Program program, DeviceInfo info, const LoadOptions& options) {
  return std::make_shared<CpuDevice>(std::move(program), std::move(info), options);
}

}  // namespace lissom::runtime::cpu
