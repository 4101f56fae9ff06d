#include "runtime/libraries/offloads.h"

#include <bit>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/warn.h"

namespace lissom::runtime::libraries {
namespace {

std::unique_ptr<Region> load(const Offload& offload, const DeviceInfo& device) {
  if (offload.library == "tensorrt") return load_tensorrt(offload.bytes, device);
  if (offload.library == "cublas") return load_cublas(offload.bytes, device);
  fail("only a newer Lissom knows that library");
}

std::vector<Array> arrays_for(const std::vector<Port>& ports, const SymbolValues& value_of) {
  std::vector<Array> arrays;
  arrays.reserve(ports.size());
  for (const Port& port : ports) arrays.push_back({port.name, port.dtype, value_of(port.shape)});
  return arrays;
}

// The first of the arguments that lies outside a profile, in words.
std::optional<std::string> find_outlier(const Offload& offload, size_t profile,
                                        const Arguments& arguments) {
  if (offload.profiles() == 0) return std::nullopt;
  size_t next = profile * offload.numbers_in_a_profile();
  std::optional<std::string> found;
  const auto test = [&](const std::string& name, std::span<const int64_t> numbers) {
    const auto min = std::span(offload.min).subspan(next, numbers.size());
    const auto max = std::span(offload.max).subspan(next, numbers.size());
    next += numbers.size();
    for (size_t i = 0; i < numbers.size() && !found; ++i) {
      if (numbers[i] >= min[i] && numbers[i] <= max[i]) continue;
      found = str("\"{}\" is {}, and not from {} to {}", name, join(numbers, "x"), join(min, "x"),
                  join(max, "x"));
    }
  };
  for (const Array& input : arguments.inputs) test(input.name, input.shape);
  for (const Size& size : arguments.sizes) test(size.name, {&size.value, 1});
  return found;
}

}  // namespace

Offloads::Offloads(const Program& program, const DeviceInfo& device)
    : program_(program), regions_(program.offloads.size()) {
  for (size_t i = 0; i < regions_.size(); ++i) {
    try {
      regions_[i] = load(program.offloads[i], device);
    } catch (const Error& error) {
      warn_once(has_warned_of_a_failure_, i, str("it does not load: {}", error.what()));
    }
  }
}

std::shared_ptr<Call> Offloads::prepare(const Launch& launch, const SymbolValues& value_of) const {
  const Region* region = regions_[launch.offload].get();
  if (region == nullptr) return nullptr;
  const Offload& offload = program_.offloads[launch.offload];
  Arguments arguments{.inputs = arrays_for(offload.inputs, value_of),
                      .outputs = arrays_for(offload.outputs, value_of)};
  for (size_t i = 0; i < launch.sizes.size(); ++i) {
    arguments.sizes.push_back({offload.size_names[i], value_of(launch.sizes[i])});
  }
  while (const auto outlier = find_outlier(offload, arguments.profile, arguments)) {
    if (std::cmp_less(++arguments.profile, offload.profiles())) continue;
    warn_once(
        has_warned_of_a_shape_, launch.offload,
        str("these shapes lie outside all profiles of min_shapes and max_shapes: {}", *outlier));
    return nullptr;
  }
  try {
    return region->prepare(arguments);
  } catch (const Error& error) {
    warn_once(has_warned_of_a_failure_, launch.offload, error.what());
    return nullptr;
  }
}

void Offloads::warn_once(std::atomic_flag& has_warned, size_t number,
                         std::string_view cause) const {
  if (has_warned.test_and_set()) return;
  warn(str("region {} runs on Lissom's own kernels instead of {}: {}", number,
           program_.offloads[number].library, cause));
}

void enqueue(const SizedLaunch& launch, void* stream) {
  std::vector<void*> places;
  places.reserve(launch.arguments.size());
  for (const int64_t argument : launch.arguments) places.push_back(std::bit_cast<void*>(argument));
  with_context(str("region {}", launch.step->offload), [&] {
    launch.call->enqueue(std::span(places).first(places.size() - 1), places.back(), stream);
  });
}

}  // namespace lissom::runtime::libraries
