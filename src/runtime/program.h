// A compiled model, as plain data: what the compiler makes, a file stores and the runtime runs.
// Every Dim in it is a function of the symbols that the inputs bind.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/device_kind.h"
#include "base/dtype.h"
#include "base/file.h"
#include "dim/dim.h"
#include "runtime/alignment.h"

namespace lissom::runtime {

// An input or an output. Each size of an input is a constant or a symbol.
struct Port {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
};

// One kernel's machine code: a cpu::Image or a cubin.
struct Code {
  std::string name;
  SharedBytes bytes;
};

// Storage for an intermediate value. It starts where the highest of the buffers `below` it ends,
// and those come before it in the program's list.
struct Buffer {
  Dim bytes;
  std::vector<int> below;
};

// The numbers are stored in .lsm files: add at the end.
enum class Space : uint8_t { Input, Output, Constant, Buffer };

// A place in one of the program's inputs, outputs, constants or buffers.
struct Address {
  Space space = Space::Buffer;
  int index = 0;
  Dim offset;  // In bytes.
};

// Fails the run unless the condition holds. The message is a str() pattern for `values`.
struct Check {
  std::string origin;
  Dim condition;
  std::string message;
  Shape values;
};

// Runs a kernel, unless its grid is empty.
struct Launch {
  std::string origin;
  int kernel = 0;    // In the program's code.
  Shape grid;        // Up to three counts of GPU blocks or CPU tasks.
  int threads = 1;   // In a block.
  int cluster = 1;   // Blocks in a cluster, along grid[0].
  Dim shared_bytes;  // A block's shared memory, or a CPU thread's scratch.
  std::vector<Address> addresses;
  Shape sizes;
  bool waits = false;  // The kernel itself waits for the one before it, and so may start early.
};

using Step = std::variant<Check, Launch>;

struct Program {
  DeviceKind device = DeviceKind::Cpu;
  std::string target;    // "x86-64-v3", "sm_90", ...
  int architecture = 1;  // The least x86-64 level, or the compute capability, that runs it.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  std::vector<SharedBytes> constants;  // Each aligned to kArrayAlignment.
  std::vector<Code> code;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

// Throws an Error if the program refers to something that it does not have.
void verify(const Program& program);

}  // namespace lissom::runtime
