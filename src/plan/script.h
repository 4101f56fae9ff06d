// Plans what the host does between stretches of launches.
#pragma once

#include "plan/stretch.h"

namespace lissom::plan {

void plan_script(Draft& draft, const graph::Function& main);

}  // namespace lissom::plan
