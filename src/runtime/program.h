// A compiled model, as plain data: what the compiler makes, a file stores and the runtime runs.
// Every Dim in it is a function of the symbols that the inputs and the script bind.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/device_kind.h"
#include "base/dtype.h"
#include "base/file.h"
#include "base/form.h"
#include "dim/dim.h"
#include "dim/work.h"
#include "runtime/alignment.h"
#include "runtime/texture.h"

namespace lissom::runtime {

// An input or an output. Each size of an input is a constant, a symbol or kUnknownSize.
struct Port {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Form form;
  bool has_default = false;  // An input that callers may leave out.

  // Whether an Array can hold it, or needs an Object.
  bool is_array() const {
    return dtype != DType::String && !form.is_sequence && !form.is_any &&
           (!form.is_optional || has_default);
  }
};

std::string type_of(const Port& port);  // "f32[n, 3]"

// One kernel's machine code: a cpu::Image or a cubin. For OpenCL it is source.
struct Code {
  std::string name;
  SharedBytes bytes;
  SharedBytes ptx;    // For GPUs of later generations, if there is any.
  int cpu_level = 0;  // Of a kernel that a GPU's program runs on the CPU: the least x86-64 level.
};

// Storage for an intermediate value. It starts where the highest of the buffers `below` it ends,
// and those come before it in the program's list.
struct Buffer {
  Dim bytes;
  std::vector<int> below;
  std::optional<Texture> texture;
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

// Describes one of a launch's arrays to a GPU's copy engine. The innermost axis comes first.
struct TensorMap {
  int address = 0;  // Among the launch's.
  int element_bytes = 1;
  Shape shape;
  Shape strides;         // In bytes, of all axes but the first.
  std::vector<int> box;  // What one copy moves.
  int swizzle = 0;       // In bytes.
};

// A region of the model that another library runs, at the sizes that it was built for.
struct Offload {
  std::string library;
  SharedBytes bytes;  // What the library's back end built.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> size_names;  // Of the sizes that it is told beside its inputs' shapes.
  // For each profile in turn, a number for each axis of each input, and then for each such size.
  // They are empty if the library takes any shapes.
  std::vector<int64_t> min;
  std::vector<int64_t> opt;
  std::vector<int64_t> max;

  size_t numbers_in_a_profile() const;
  size_t profiles() const;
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
  Work work;
  std::vector<TensorMap> tensor_maps;  // The kernel's last arguments.

  // A launch of one of the program's offloads has no kernel, and its addresses are the region's
  // inputs and outputs. If the library takes the call, so many launches after it are skipped.
  int offload = -1;
  int replaces = 0;

  bool has_kernel() const { return offload < 0; }
};

using Step = std::variant<Check, Launch>;

// Steps that run with no word to the host. The numbers in their addresses and in their buffers'
// `below` count the stretch's own inputs, outputs and buffers.
struct Stretch {
  int first_step = 0;
  int end_step = 0;
  int first_buffer = 0;
  int end_buffer = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// One thing that the host does. Values are kept in numbered slots.
struct Instruction {
  // The numbers are stored in .lsm files: add at the end.
  enum class Kind : uint8_t {
    Run,       // Stretch `number`, which depends on the symbols `sizes`.
    Bind,      // Gives the symbols the values of the sizes.
    Read,      // Gives the symbols the operand's elements, clamped to their ranges.
    Narrow,    // Gives the symbols their values from the operand's shape, which must be `sizes`.
    External,  // Calls the function texts[0], with the other texts and the sizes.
    Constant,  // Constant `number`, as a tensor of type `dtype` and shape `sizes`.
    Move,      // Gives all the results their operands' values at once.
    Append,    // Adds each operand to the sequence that is its result.
    Release,   // Empties the operands.
    Jump,      // Goes on at instruction `number`, unless the condition sizes[0] holds.
  };

  Kind kind = Kind::Run;
  std::string origin;
  std::vector<int> operands;
  std::vector<int> results;
  Shape symbols;
  Shape sizes;
  std::vector<std::string> texts;
  int number = 0;
  DType dtype = DType::F32;  // Of a Narrow's operand too, as is the form.
  Form form;
};

// The steps and buffers of the whole model, as scheduled for one set of likely sizes.
struct Plan {
  std::string shapes;  // Those sizes, for people.
  Dim guard = 1;       // A call takes the first plan for which this holds.
  int first_step = 0;
  int end_step = 0;
  int first_buffer = 0;
  int end_buffer = 0;
};

struct Decoder;

// Without a script, each plan is one stretch, from the inputs to the outputs. A script jumps to a
// plan by itself. It finds the inputs in its first slots, and leaves the outputs in those that
// follow.
struct Program {
  DeviceKind device = DeviceKind::Cpu;
  std::string target;    // "x86-64-v3", "sm_90", ...
  int architecture = 1;  // The least x86-64 level, or the compute capability, that runs it.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;
  std::vector<SharedBytes> constants;        // Each aligned to kArrayAlignment.
  std::map<int, Texture> constant_textures;  // By the constant's position.
  std::vector<Code> code;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Plan> plans;  // Empty if there is only one.

  std::vector<Stretch> stretches;
  std::vector<Instruction> script;
  int slots = 0;

  std::shared_ptr<const Decoder> decoder;  // Of a model that has caches.
  std::vector<Offload> offloads;
};

// That of its kernel, or of its library.
const std::string& name_of(const Program& program, const Launch& launch);

// With the only plan of a program that lists none.
std::vector<Plan> plans_of(const Program& program);
// In a program with no script.
Stretch stretch_of(const Program& program, const Plan& plan);

// Throws an Error if the program refers to something that it does not have.
void verify(const Program& program);

}  // namespace lissom::runtime
