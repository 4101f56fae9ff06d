#include "emit/cuda/writer.h"

#include <algorithm>

#include "emit/cuda/nvrtc.h"
#include "emit/cuda/prelude.h"
#include "emit/emit.h"
#include "emit/source/dims.h"
#include "runtime/cuda/function_name.h"

namespace lissom::emit {
namespace cuda {
namespace {

using kernel::Scope;

// The end of a load's or a store's name, such as ".v4.b32".
std::string width_suffix(kernel::Type type) {
  const int registers = source::register_count(type);
  const int bits = 8 * size_of(type.dtype) * type.lanes / registers;
  return registers == 1 ? str(".b{}", bits) : str(".v{}.b{}", registers, bits);
}

const char* state_space(const kernel::Buffer& buffer) {
  if (buffer->scope == Scope::Shared) return "shared";
  // Only constants may take the non-coherent path, on which loads can overtake a wait.
  return buffer->scope == Scope::Constant ? "global.nc" : "global";
}

}  // namespace

std::string Writer::translation_unit() && {
  const std::string parameters = declare_parameters();
  declare_indices();
  declare_shared();
  write(kernel_.body);
  const int64_t threads = kernel_.thread.is_constant() ? 1 : kernel_.thread.extent().value();
  // Without the second bound, the assembler saves registers at the cost of loads in flight.
  return str("{}extern \"C\" __global__ __launch_bounds__({}, {}) void {}({}) {{\n{}}}\n",
             prelude(text().helpers()), threads, std::max(1, kernel_.occupancy),
             runtime::cuda::function_name(kernel_.name), parameters, text().lines());
}

std::string Writer::declare_parameters() {
  std::vector<std::string> declarations;
  for (const kernel::Buffer& buffer : kernel_.parameters) {
    bases_[buffer] = text().fresh(buffer->name);
    declarations.push_back(str("u{}* {}", 8 * size_of(buffer->dtype), bases_[buffer]));
  }
  for (const Dim& size : kernel_.sizes) declarations.push_back(declare_size(size));
  declarations.emplace_back("i32* status, i32 failure");
  for (const kernel::TensorMap& map : maps_) {
    declarations.push_back("const __grid_constant__ TensorMap " + name_of(map));
  }
  return join(declarations);
}

std::string Writer::name_of(const kernel::TensorMap& map) const {
  return str("map{}", std::ranges::find(maps_, map) - maps_.begin());
}

void Writer::declare_indices() {
  for (size_t axis = 0; axis < kernel_.grid.size(); ++axis) {
    declare_index(kernel_.grid[axis], str("blockIdx.{}", std::string_view("xyz")[axis]));
  }
  declare_index(kernel_.thread, "threadIdx.x");
}

void Writer::declare_shared() {
  const kernel::SharedLayout layout = kernel::shared_layout(kernel_);
  if (layout.offsets.empty()) return;
  text().line("extern __shared__ __align__(1024) u8 memory[];");
  for (const auto& [buffer, offset] : layout.offsets) {
    bases_[buffer] = text().snapshot(
        "u32", str("(u32)__cvta_generic_to_shared(memory) + {}", source::integer(text(), offset)),
        buffer->name);
  }
}

// A pointer for a parameter, and a number of bytes in shared memory.
std::string Writer::base(const kernel::Buffer& buffer, const Dim& offset) {
  const int size = size_of(buffer->dtype);
  const std::string sum = str("{} + {}", bases_.at(buffer), source::integer(text(), offset));
  return buffer->scope == Scope::Shared ? text().define("u32", str("{} * {}", sum, size))
                                        : text().define(str("u{}*", 8 * size), sum);
}

// The fixed part is added last, so that it ends up in the instruction's immediate.
std::string Writer::address(Assembly& code, const kernel::Buffer& buffer, const Dim& offset) {
  const auto [varying, fixed] = split_offset(offset);
  const std::string sum = str("{} + {}", base(buffer, varying), source::integer(text(), fixed));
  return buffer->scope == Scope::Shared
             ? code.input(DType::U32, str("{} * {}", sum, size_of(buffer->dtype)))
             : code.input(DType::U64, sum);
}

std::string Writer::predicate(const Dim& guard) {
  return guard == 1 ? "" : source::condition(text(), guard);
}

source::Value Writer::load(const kernel::Buffer& buffer, const Dim& offset, int lanes,
                           const Dim& guard) {
  source::Value result{buffer->dtype, {}};
  for (int done = 0; done < lanes; done = static_cast<int>(result.lanes.size())) {
    const kernel::Type piece = source::next_piece(buffer, lanes - done);
    const auto [varying, fixed] = split_offset(offset + done);
    const std::string key = str("load {} {}[{}] if {}", piece, base(buffer, varying),
                                source::integer(text(), fixed), predicate(guard));
    std::vector<std::string> registers;
    if (const auto* known = text().recall(key)) {
      registers = *known;
    } else {
      Assembly code(text());
      const std::string to = code.outputs(source::register_type(piece.dtype),
                                          source::register_count(piece), guard != 1);
      const std::string from = address(code, buffer, offset + done);
      registers =
          code.write(str("ld.{}{} {}, [{}];", state_space(buffer), width_suffix(piece), to, from),
                     predicate(guard));
      if (buffer->is_read_only()) text().remember(key, registers);
    }
    std::ranges::move(source::from_registers(piece, registers).lanes,
                      std::back_inserter(result.lanes));
  }
  return result;
}

void Writer::store(const kernel::Buffer& buffer, const Dim& offset, const source::Value& value,
                   const Dim& guard) {
  const int lanes = static_cast<int>(value.lanes.size());
  for (int done = 0; done < lanes;) {
    const kernel::Type piece = source::next_piece(buffer, lanes - done);
    const auto first = value.lanes.begin() + done;
    Assembly code(text());
    const std::string to = address(code, buffer, offset + done);
    const std::string from = code.inputs({value.dtype, {first, first + piece.lanes}});
    code.write(str("st.{}{} [{}], {};", state_space(buffer), width_suffix(piece), to, from),
               predicate(guard));
    done += piece.lanes;
  }
}

source::Value Writer::intrinsic(const kernel::ExprNode& call) {
  return write_intrinsic(*this, call);
}

}  // namespace cuda

std::string cuda_source(const kernel::Kernel& kernel) {
  return cuda::Writer(kernel).translation_unit();
}

std::string compile_for_cuda(const kernel::Kernel& kernel, const kernel::Target& target,
                             std::string* ptx) {
  // From sm_90 on, a schedule is made for the instructions and the memory of one generation.
  return cuda::compile_to_cubin(runtime::cuda::function_name(kernel.name), cuda_source(kernel),
                                target.architecture, target.architecture < 90 ? ptx : nullptr);
}

}  // namespace lissom::emit
