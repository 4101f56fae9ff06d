#include "base/aligned.h"

#include <cstdlib>

#include "base/error.h"

namespace lissom {

// Before glibc 2.38, posix_memalign seldom reuses what it gave out, so a process that calls it for
// ever new sizes keeps growing. AddressSanitizer needs it, to know where a block ends.
std::shared_ptr<std::byte> allocate_aligned(int64_t bytes, size_t alignment) {
  size_t room = static_cast<size_t>(bytes) + alignment;
  void* block = nullptr;
#ifdef __SANITIZE_ADDRESS__
  if (posix_memalign(&block, alignment, bytes) != 0) block = nullptr;
#else
  block = std::malloc(room);
#endif
  if (block == nullptr) fail("cannot allocate {} bytes of memory", bytes);
  const std::shared_ptr<void> owner(block, std::free);
  return {owner, static_cast<std::byte*>(std::align(alignment, bytes, block, room))};
}

}  // namespace lissom
