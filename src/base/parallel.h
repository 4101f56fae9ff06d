// Parallel work at compile time. Compiled models have their own pool, in the runtime.
#pragma once

#include <cstddef>
#include <functional>

namespace lissom {

// How many CPUs this thread may run on, or the whole CPUs of a container's quota if those are
// fewer.
int available_cpus();

// Calls work(0) to work(count - 1) on all those CPUs, and rethrows the first exception.
void parallel_for(size_t count, const std::function<void(size_t)>& work);

}  // namespace lissom
