#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "base/cpu_quota.h"

namespace lissom {

int available_cpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 1;
  // Threads beyond the quota would use it up early, and the whole process would then be stopped.
  static const double quota = cpu_quota().value_or(CPU_SETSIZE);
  return std::max(static_cast<int>(std::min<double>(CPU_COUNT(&allowed), quota)), 1);
}

void parallel_for(size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    try {
      for (size_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  const size_t threads = std::min<size_t>(available_cpus(), count);
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, drain));
  drain();
  for (auto& helper : helpers) helper.get();
}

}  // namespace lissom
