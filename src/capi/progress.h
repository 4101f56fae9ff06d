// How our own command line and Python module follow a compile. It is not installed.
#pragma once

#include <lissom/lissom.h>

#include <functional>
#include <memory>

namespace lissom::capi {

// The library's own ProgressWatch, for this thread.
[[nodiscard]] LISSOM_API std::shared_ptr<void> watch_progress(std::function<void()> poll = {});

}  // namespace lissom::capi
