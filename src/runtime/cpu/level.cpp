#include "runtime/cpu/level.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace lissom::runtime::cpu {
namespace {

// Tiles make signal frames 8 KB larger, so Linux traps their use until a process has asked. It
// refuses if it is too old, or if some thread's signal stack is too small.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  static const bool is_granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return is_granted;
}

bool has_amx() {
  return __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
         __builtin_cpu_supports("avx512bf16") && may_use_tiles();
}

}  // namespace

Level find_level() {
  if (!__builtin_cpu_supports("x86-64-v2")) return {1, "x86-64"};
  if (!__builtin_cpu_supports("x86-64-v3")) return {2, "x86-64-v2"};
  if (!__builtin_cpu_supports("x86-64-v4")) return {3, "x86-64-v3"};
  if (!__builtin_cpu_supports("avx512vnni")) return {4, "x86-64-v4"};
  return has_amx() ? Level{6, "x86-64-v4-amx"} : Level{5, "x86-64-v4-vnni"};
}

}  // namespace lissom::runtime::cpu
