// Aligned memory on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lissom {

// Its bytes are not set. The alignment is a power of two. Throws an Error if there is no room.
std::shared_ptr<std::byte> allocate_aligned(int64_t bytes, size_t alignment);

}  // namespace lissom
