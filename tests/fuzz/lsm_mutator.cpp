// Nearly every change to a file ends at a checksum. These change the index, and make them fit
// again.
#include <cstring>

#include "fuzz/mutation.h"
#include "runtime/file_layout.h"

namespace {

using lissom::fuzz::Random;
using lissom::runtime::checksum;
using lissom::runtime::FileHeader;

template <class Number>
void change_number(uint8_t* bytes, size_t size, Random& random) {
  const auto any_place = [&] {
    return bytes + random() % (size / sizeof(Number)) * sizeof(Number);
  };
  uint8_t* place = any_place();
  Number number = 0;
  std::memcpy(&number, random() % 4 == 0 ? any_place() : place, sizeof number);
  number = static_cast<Number>(lissom::fuzz::other_number(number, random));
  std::memcpy(place, &number, sizeof number);
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  FileHeader header;
  if (size >= sizeof header) std::memcpy(&header, bytes, sizeof header);
  const size_t length = header.index_bytes;
  if (length < sizeof(int64_t) || length > size - sizeof header || random() % 32 == 0) {
    return LLVMFuzzerMutate(bytes, size, most);
  }
  uint8_t* index = bytes + sizeof header;
  switch (random() % 8) {
    case 0: LLVMFuzzerMutate(index, length, length); break;
    case 1: change_number<int8_t>(index, length, random); break;
    case 2:
    case 3: change_number<int64_t>(index, length, random); break;
    default: change_number<int32_t>(index, length, random);
  }
  header.index_checksum = checksum({reinterpret_cast<const char*>(index), length});
  header.header_checksum = checksum(header.checked_bytes());
  std::memcpy(bytes, &header, sizeof header);
  return size;
}
