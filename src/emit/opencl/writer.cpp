// A kernel as OpenCL C 1.2.
#include <algorithm>

#include "base/error.h"
#include "emit/emit.h"
#include "emit/opencl/prelude.h"
#include "emit/source/dims.h"
#include "emit/source/writer.h"

namespace lissom::emit {
namespace opencl {
namespace {

using kernel::Buffer;
using kernel::Scope;
using source::Value;
using Names = std::vector<std::string>;

int bytes_of(kernel::Type type) { return type.lanes * size_of(type.dtype); }

// The language's type for a piece as it lies in memory.
std::string memory_type(kernel::Type piece) {
  if (bytes_of(piece) < 4) return str("u{}", 8 * bytes_of(piece));
  const DType dtype = source::register_type(piece.dtype);
  const int registers = source::register_count(piece);
  if (registers == 1) return std::string(to_string(dtype));
  const bool is_wide = size_of(dtype) == 8;
  if (is_float(dtype)) return str("{}{}", is_wide ? "double" : "float", registers);
  return str("{}{}{}", is_signed(dtype) ? "" : "u", is_wide ? "long" : "int", registers);
}

kernel::Type texel_of(const Buffer& texture) {
  return {texture->dtype, static_cast<int>(texture->shape.back().value())};
}

// The bits of each of a texel's four channels.
int channel_bits(const Buffer& texture) { return 2 * bytes_of(texel_of(texture)); }

std::string pointer_to(const Buffer& buffer, std::string_view type) {
  if (buffer->scope == Scope::Shared) return str("__local {}*", type);
  return str("__global {}{}*", buffer->scope == Scope::Output ? "" : "const ", type);
}

std::string element_pointer(const Buffer& buffer) {
  return pointer_to(buffer, str("u{}", 8 * size_of(buffer->dtype)));
}

class Writer final : public source::Writer {
 public:
  explicit Writer(const kernel::Kernel& kernel) : source::Writer(kernel), kernel_(kernel) {}

  std::string translation_unit() && {
    const std::string parameters = declare_parameters();
    declare_indices();
    declare_shared();
    write(kernel_.body);
    const std::string& body = text().lines();
    const bool has_doubles = body.find("f64") != std::string::npos;
    return str(
        "{}__kernel __attribute__((reqd_work_group_size({}, 1, 1)))\nvoid KERNEL({}) {{\n{}}}\n",
        prelude(text().helpers(), has_doubles), kernel_.thread.extent(), parameters, body);
  }

 private:
  std::string declare_parameters() {
    Names declarations;
    for (const Buffer& buffer : kernel_.parameters) {
      const std::string name = names_[buffer] = text().fresh(buffer->name);
      if (buffer->is_texture()) {
        declarations.push_back(str("__{}_only image2d_array_t {}",
                                   buffer->scope == Scope::Output ? "write" : "read", name));
      } else {
        text().line(str("{0} {1} = ({0})({1}_buffer + {1}_at);", element_pointer(buffer), name));
      }
      declarations.push_back(str("{0} {1}_buffer, i64 {1}_at", pointer_to(buffer, "u8"), name));
    }
    if (std::ranges::any_of(kernel_.parameters, &kernel::BufferNode::is_texture)) {
      text().line(
          "const sampler_t nearest = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | "
          "CLK_FILTER_NEAREST;");
    }
    for (const Dim& size : kernel_.sizes) declarations.push_back(declare_size(size));
    declarations.emplace_back("__global i32* status, i32 failure, __local uint4* memory");
    return join(declarations);
  }

  void declare_indices() {
    for (size_t axis = 0; axis < kernel_.grid.size(); ++axis)
      declare_index(kernel_.grid[axis], str("get_group_id({})", axis));
    declare_index(kernel_.thread, "get_local_id(0)");
  }

  void declare_shared() {
    for (const auto& [buffer, offset] : kernel::shared_layout(kernel_).offsets) {
      const std::string type = element_pointer(buffer);
      names_[buffer] = text().snapshot(
          type, str("({})((__local u8*)memory + {})", type, source::integer(text(), offset)),
          buffer->name);
    }
  }

  // The piece at an offset, as something to read or to assign to.
  std::string piece_at(const Buffer& buffer, const Dim& offset, kernel::Type piece) {
    const auto [varying, fixed] = split_offset(offset);
    return str("*({})({} + {} + {})", pointer_to(buffer, memory_type(piece)), names_.at(buffer),
               source::integer(text(), varying), source::integer(text(), fixed));
  }

  std::string or_zero(const Dim& guard, const std::string& value, std::string_view type) {
    return guard == 1 ? value
                      : str("{} ? {} : ({})0", source::condition(text(), guard), value, type);
  }

  void write_when(const Dim& guard, const std::string& statement) {
    text().line(guard == 1 ? statement
                           : str("if ({}) {{ {} }}", source::condition(text(), guard), statement));
  }

  Value load(const Buffer& buffer, const Dim& offset, int lanes, const Dim& guard) override {
    Value result{buffer->dtype, {}};
    for (int done = 0; done < lanes; done = static_cast<int>(result.lanes.size())) {
      const kernel::Type piece = source::next_piece(buffer, lanes - done);
      const std::string type = bytes_of(piece) < 4 ? "u32" : memory_type(piece);
      const std::string read = or_zero(guard, piece_at(buffer, offset + done, piece), type);
      const std::string whole =
          buffer->is_read_only() ? text().define(type, read) : text().snapshot(type, read);
      Names registers(source::register_count(piece), whole);
      for (size_t i = 0; registers.size() > 1 && i < registers.size(); ++i) {
        registers[i] =
            text().define(to_string(source::register_type(piece.dtype)), str("{}.s{}", whole, i));
      }
      std::ranges::move(source::from_registers(piece, registers).lanes,
                        std::back_inserter(result.lanes));
    }
    return result;
  }

  void store(const Buffer& buffer, const Dim& offset, const Value& value,
             const Dim& guard) override {
    const int lanes = static_cast<int>(value.lanes.size());
    for (int done = 0; done < lanes;) {
      const kernel::Type piece = source::next_piece(buffer, lanes - done);
      const auto first = value.lanes.begin() + done;
      const Names registers =
          source::to_registers(text(), {value.dtype, {first, first + piece.lanes}});
      write_when(guard, str("{} = ({})({});", piece_at(buffer, offset + done, piece),
                            memory_type(piece), join(registers)));
      done += piece.lanes;
    }
  }

  // The first arguments of read_texel and write_texel.
  std::string texel_at(const Buffer& texture, const Shape& place) {
    const auto number = [&](const Dim& dim) { return source::integer(text(), dim); };
    const std::string layer = number(place[0]);
    const std::string y = number(place[1]);
    const std::string x = number(place[2]);
    const Shape& shape = texture->shape;
    const std::string height = number(shape[1]);
    const std::string width = number(shape[2]);
    const std::string last = number(shape[0] * shape[1] * shape[2] - 1);
    const int bits = channel_bits(texture);
    const char* type = bits == 8 ? "uchar4" : bits == 16 ? "ushort4" : "uint4";
    return str("{0}, {1}, {2}, {3}, {4}, min((u32)(((u32){4} * {5} + {3}) * {6} + {2}), (u32){7})",
               names_.at(texture), type, x, y, layer, height, width, last);
  }

  // The fetch itself is not guarded, so that neighbouring windows can share it.
  Value load_texel(const Buffer& texture, const Shape& place, const Dim& guard) override {
    std::string texel =
        text().define("uint4", text().helper("read_texel", texel_at(texture, place)));
    if (guard != 1) texel = text().define("uint4", or_zero(guard, texel, "uint4"));
    const int bits = channel_bits(texture);
    Value words{DType::U32, {}};
    for (int first = 0; first < 4; first += 32 / bits) {
      Names parts;
      for (int i = 0; i < 32 / bits; ++i)
        parts.push_back(str("{}.s{} << {}", texel, first + i, i * bits));
      words.lanes.push_back({text().define("u32", join(parts, " | "))});
    }
    return source::bitcast(text(), words, texel_of(texture));
  }

  void store_texel(const Buffer& texture, const Shape& place, const Value& value,
                   const Dim& guard) override {
    const int bits = channel_bits(texture);
    const Value words = source::bitcast(text(), value, {DType::U32, bits / 8});
    Names channels;
    for (int first = 0; first < 4 * bits; first += bits) {
      channels.push_back(str("{} >> {} & {}u", words.lanes[first / 32].name, first % 32,
                             (int64_t{1} << bits) - 1));
    }
    const std::string texel = text().define("uint4", str("(uint4)({})", join(channels)));
    write_when(guard, text().helper("write_texel", texel_at(texture, place), texel) + ";");
  }

  Value intrinsic(const kernel::ExprNode& call) override {
    if (call.name == "barrier") {
      text().line("barrier(CLK_LOCAL_MEM_FENCE);");
    } else if (call.name == "report_bad_index") {
      text().line("*status = failure;");
    } else {
      bug("OpenCL has no @{}", call.name);
    }
    return {};
  }

  // No kernel starts before the previous one has ended.
  void prepare(const Buffer& /*buffer*/, const Dim& /*offset*/) override {}

  const kernel::Kernel& kernel_;
  std::unordered_map<Buffer, std::string> names_;
};

}  // namespace
}  // namespace opencl

std::string opencl_source(const kernel::Kernel& kernel) {
  return opencl::Writer(kernel).translation_unit();
}

}  // namespace lissom::emit
