// Which instructions this process may use.
#pragma once

namespace lissom::runtime::cpu {

struct Level {
  int number;          // As Program::architecture counts.
  const char* target;  // The name to compile for.
};

// The highest. On a processor with AMX, the first call asks Linux for leave to use it.
Level find_level();

}  // namespace lissom::runtime::cpu
