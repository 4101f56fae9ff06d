// Small steps that the templates for few rows share.
#pragma once

#include "schedule/gpu/hardware.h"
#include "schedule/task.h"

namespace lissom::schedule {

// Combines the values of the lanes that differ in the bits from `first_mask` up to `end_mask`.
kernel::Expr across_lanes(Loops& loops, kernel::Reducer reducer, kernel::Expr value, int first_mask,
                          int end_mask);

// The thread's warp. The device's compiler knows that all lanes agree, and branches without masks.
Dim warp_of(Loops& loops, const Dim& thread);

// Has the indices computed here, before a wait, and not where they are first used.
void pin(Loops& loops, Bindings& axes);

// Like Loops::wait_for_inputs(), but the next kernel may start before the previous one has ended.
// In a chain of very short kernels, each then has the time of two to load its constants.
void release_and_wait(Loops& loops);

}  // namespace lissom::schedule
