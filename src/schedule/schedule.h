// From one block to loops.
#pragma once

#include <functional>

#include "schedule/task.h"

namespace lissom::schedule {

// Is offered each block before the target's templates are, to force a template or a tile.
using Preference = std::function<std::optional<Scheduled>(const Task& task)>;

// With the first template that takes the block.
Scheduled schedule_task(const Task& task, const Preference& preferred);

}  // namespace lissom::schedule
