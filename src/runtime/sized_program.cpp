#include "runtime/sized_program.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/libraries/library.h"

namespace lissom::runtime {
namespace {

// More than any machine has, and small enough that sums of such numbers cannot overflow.
constexpr int64_t kMostBytes = int64_t{1} << 52;

int64_t as_argument(const void* address) { return reinterpret_cast<intptr_t>(address); }

int64_t bytes_of(const Port& port, const std::vector<int64_t>& shape) {
  int64_t bytes = size_of(port.dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes) || bytes > kMostBytes) {
      fail("\"{}\" would have the impossible shape {}", port.name, shape);
    }
  }
  return bytes;
}

struct Arena {
  std::vector<int64_t> starts;
  int64_t bytes = 0;
};

// An empty texture is never touched, and gets the smallest image.
std::vector<SizedTexture> size_textures(std::span<const Buffer> buffers,
                                        const SymbolValues& value_of, const ImageRules& rules) {
  std::vector<SizedTexture> textures;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const std::optional<Texture>& texture = buffers[i].texture;
    if (!texture) continue;
    textures.resize(buffers.size());
    ImageSize size = {1, 1, 1};
    if (value_of(buffers[i].bytes) > 0) std::ranges::copy(value_of(texture->size), size.begin());
    textures[i] = {texture->texel_bytes, size, rules.admits(size)};
  }
  return textures;
}

// A launch that is not skipped for an offload's sake.
struct Chosen {
  const Launch* launch;
  std::shared_ptr<libraries::Call> call;
  int64_t step;  // In the stretch.
};

std::vector<Chosen> choose_launches(std::span<const Step> steps, const HandOver& hand_over) {
  std::vector<Chosen> chosen;
  int skipped = 0;
  for (const Step& step : steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) continue;
    if (skipped > 0) {
      --skipped;
      continue;
    }
    auto call = !launch->has_kernel() && hand_over ? hand_over(*launch) : nullptr;
    if (call) skipped = launch->replaces;
    if (call || launch->has_kernel()) chosen.push_back({launch, call, &step - steps.data()});
  }
  return chosen;
}

// Buffers that no launch is given take no room.
Arena lay_out(std::span<const Buffer> buffers, std::span<const Chosen> launches,
              const SymbolValues& value_of, std::span<const SizedTexture> textures,
              const ImageRules& rules) {
  std::vector<bool> is_used(buffers.size());
  for (const Chosen& chosen : launches) {
    for (const Address& address : chosen.launch->addresses) {
      if (address.space == Space::Buffer) is_used[address.index] = true;
    }
  }
  Arena arena;
  std::vector<int64_t> ends;
  for (const Buffer& buffer : buffers) {
    int64_t start = 0;
    for (const int below : buffer.below) start = std::max(start, ends[below]);
    const bool is_image = buffer.texture && textures[ends.size()].is_image;
    int64_t bytes = is_used[ends.size()] ? value_of(buffer.bytes) : 0;
    if (is_image) bytes = rules.arena_bytes(textures[ends.size()]);
    if (bytes < 0 || bytes > kMostBytes - start) {
      fail("at these sizes an intermediate value would take {} bytes", bytes);
    }
    arena.starts.push_back(start);
    ends.push_back(padded(start + bytes));
    arena.bytes = std::max(arena.bytes, ends.back());
  }
  return arena;
}

}  // namespace

void run_check(const Check& check, const SymbolValues& value_of) {
  if (value_of(check.condition) != 0) return;
  std::string message = check.message;
  for (const Dim& value : check.values) {
    const size_t at = message.find("{}");
    if (at != std::string::npos) message.replace(at, 2, std::to_string(value_of(value)));
  }
  fail_at(check.origin, message);
}

void fail_at(std::string_view origin, std::string_view message) {
  fail("{}{}{}", origin, origin.empty() ? "" : ": ", message);
}

SizedProgram::SizedProgram(const Program& program, const Stretch& stretch,
                           const SymbolValues& value_of, std::span<const void* const> constants,
                           int32_t* status, const ImageRules& images, const HandOver& hand_over) {
  const auto steps = std::span(program.steps).first(stretch.end_step).subspan(stretch.first_step);
  const auto buffers =
      std::span(program.buffers).first(stretch.end_buffer).subspan(stretch.first_buffer);
  // Checks come first: where one fails, other sizes may be nonsense.
  for (const Step& step : steps) {
    if (const auto* check = std::get_if<Check>(&step)) run_check(*check, value_of);
  }
  for (const Port& input : stretch.inputs) {
    regions_.push_back({.bytes = bytes_of(input, value_of(input.shape))});
  }
  for (const Port& output : stretch.outputs) {
    output_shapes_.push_back(value_of(output.shape));
    regions_.push_back({.bytes = bytes_of(output, output_shapes_.back())});
  }
  textures_ = size_textures(buffers, value_of, images);
  const std::vector<Chosen> chosen = choose_launches(steps, hand_over);
  const Arena arena = lay_out(buffers, chosen, value_of, textures_, images);
  regions_.push_back({.bytes = arena.bytes});

  const auto add_address = [&](const Address& address, SizedLaunch& launch) {
    std::vector<int64_t>& arguments = launch.arguments;
    int64_t offset = value_of(address.offset);
    if (offset < -kMostBytes || offset > kMostBytes) {
      fail("at these sizes a kernel would start {} bytes into an array", offset);
    }
    size_t region = address.index;
    switch (address.space) {
      case Space::Constant: return arguments.push_back(as_argument(constants[region]) + offset);
      case Space::Input: break;
      case Space::Output: region += stretch.inputs.size(); break;
      case Space::Buffer:
        offset += arena.starts[region];
        region = regions_.size() - 1;
        break;
    }
    regions_[region].uses.push_back({launches_.size(), arguments.size(), offset});
    regions_[region].is_given_to_a_library |= launch.call != nullptr;
    arguments.push_back(offset);
  };
  for (const auto& [launch, call, step] : chosen) {
    SizedLaunch sized{.step = launch, .shared_bytes = value_of(launch->shared_bytes)};
    std::ranges::copy(value_of(launch->grid), sized.grid.begin());
    if (std::ranges::min(sized.grid) <= 0) continue;
    sized.flops = value_of(launch->work.flops);
    sized.bytes = value_of(launch->work.bytes);
    sized.call = call;
    for (const Address& address : launch->addresses) add_address(address, sized);
    if (call) {  // Libraries take turns with the memory above the buffers.
      Region& all = regions_.back();
      all.uses.push_back({launches_.size(), sized.arguments.size(), arena.bytes});
      all.bytes = std::max(all.bytes, arena.bytes + padded(call->scratch_bytes()));
      sized.arguments.push_back(arena.bytes);
      launches_.push_back(std::move(sized));
      ++library_calls_;
      continue;
    }
    for (const Dim& size : launch->sizes) sized.arguments.push_back(value_of(size));
    sized.arguments.push_back(as_argument(status));
    sized.arguments.push_back(stretch.first_step + step + 1);
    for (const TensorMap& map : launch->tensor_maps) {
      sized.tensor_maps.push_back({.shape = value_of(map.shape), .strides = value_of(map.strides)});
    }
    launches_.push_back(std::move(sized));
  }
}

void SizedProgram::place(size_t region, const void* start) {
  if (regions_[region].start == start) return;
  regions_[region].start = start;
  for (const Use& use : regions_[region].uses) {
    launches_[use.launch].arguments[use.argument] = as_argument(start) + use.offset;
    launches_[use.launch].moved = true;
  }
}

}  // namespace lissom::runtime
