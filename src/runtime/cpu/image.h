// A CPU kernel's machine code, mapped and ready to call without LLVM.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

namespace lissom::runtime::cpu {

// Runs tasks `first` to `last` - 1 of a launch; a task's number is its position in the grid, with
// grid[0] varying fastest. `arguments` holds the address of each parameter, the value of each
// size, the address of an int32_t status, and the number to store there on a bad index. `scratch`
// is the calling thread's own, aligned to 64 bytes, and holds the kernel's Shared buffers.
using Entry = void (*)(const int64_t* arguments, int64_t first, int64_t last, void* scratch);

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
