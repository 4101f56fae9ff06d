#include "runtime/file_layout.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lissom::runtime {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace lissom::runtime
