#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace lissom::runtime {
namespace {

bool is_below(int index, size_t count) { return index >= 0 && std::cmp_less(index, count); }

size_t count_in(const Program& program, Space space) {
  switch (space) {
    case Space::Input: return program.inputs.size();
    case Space::Output: return program.outputs.size();
    case Space::Constant: return program.constants.size();
    case Space::Buffer: return program.buffers.size();
  }
  return 0;
}

void verify_input(const Port& input) {
  const auto can_bind = [](const Dim& size) { return size.is_constant() || size.is_symbol(); };
  if (!std::ranges::all_of(input.shape, can_bind)) {
    fail("input \"{}\" has the shape {}, but a size must be a number or a symbol", input.name,
         input.shape);
  }
}

void verify_launch(const Program& program, const Launch& launch) {
  if (!is_below(launch.kernel, program.code.size())) fail("a launch has no kernel");
  const std::string& name = program.code[launch.kernel].name;
  if (launch.grid.size() > 3 || launch.threads < 1 || launch.cluster < 1) {
    fail("kernel {} is launched with an impossible grid", name);
  }
  for (const Address& address : launch.addresses) {
    if (!is_below(address.index, count_in(program, address.space))) {
      fail("kernel {} is given an array that does not exist", name);
    }
  }
}

}  // namespace

void verify(const Program& program) {
  for (const Port& input : program.inputs) verify_input(input);
  for (const SharedBytes& constant : program.constants) {
    if (!is_aligned(constant.data.get())) fail("a constant is misaligned");
  }
  for (size_t i = 0; i < program.buffers.size(); ++i) {
    for (const int below : program.buffers[i].below) {
      if (!is_below(below, i)) fail("buffer {} rests on one that does not come before it", i);
    }
  }
  for (const Step& step : program.steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) verify_launch(program, *launch);
  }
}

}  // namespace lissom::runtime
