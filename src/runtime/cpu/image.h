// A CPU kernel's machine code, mapped and ready to call without LLVM.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

namespace lissom::runtime::cpu {

// Runs tasks `first` to `last` - 1 of a launch; a task's number is its position in the grid, with
// grid[0] varying fastest. `arguments` holds the address of each parameter, the value of each
// size, the address of an int32_t status, and the number to store there on a bad index. `scratch`
// is the calling thread's own, aligned to 64 bytes, and holds the kernel's Shared buffers. It is
// as the task `previous` of this launch left it; -1 says that the thread has run none.
using Entry = void (*)(const int64_t* arguments, int64_t first, int64_t last, void* scratch,
                       int64_t previous);

// An image is this header, a slot for each library function that it calls, and then
// position-independent code and constants, which expect the header to start a page.
struct ImageHeader {
  uint32_t entry = 0;    // In bytes from the start of the image.
  uint32_t imports = 0;  // How many slots there are.
};

// Calling a slot calls the function whose address the loader has put there.
struct ImportSlot {
  std::array<uint8_t, 6> jump = {0xff, 0x25, 2, 0, 0, 0};  // jmp *address(%rip)
  uint16_t number = 0;
  uint64_t address = 0;
};

// The number of a function that kernels may call. Numbers keep their meaning in later versions.
std::optional<uint16_t> find_import(std::string_view name);

class Image {
 public:
  // Takes what the compiler made for one kernel. Throws an Error if it is malformed.
  explicit Image(std::string_view bytes);
  Entry entry() const { return entry_; }

 private:
  std::shared_ptr<void> mapping_;
  Entry entry_ = nullptr;
};

}  // namespace lissom::runtime::cpu
