// Picks a program for the machine, and a plan of it for a call.
#pragma once

#include <span>

#include "runtime/binding.h"
#include "runtime/devices.h"

namespace lissom::runtime {

// The fastest of the programs that the device of that number can run. Throws an Error that names
// their targets and what the machine has instead.
const Program& best_program(std::span<const Program> programs, int device_index);

// The program with the code that the device takes, which may be its PTX. The device can run it.
Program with_code_for(const DeviceInfo& device, Program program);

// The plan for a call with these sizes.
Plan plan_for(const Program& program, const SymbolValues& value_of);

}  // namespace lissom::runtime
