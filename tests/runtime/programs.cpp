#include "runtime/programs.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "fake_cuda/fake_cuda.h"
#include "runtime/cpu/image.h"

namespace lissom::runtime {
namespace {

constexpr int64_t kWidth = 4;

template <class T>
T* array_at(int64_t argument) {
  EXPECT_EQ(argument % kArrayAlignment, 0);
  return std::bit_cast<T*>(argument);
}

// (from, to; factor), a row to a task. Each goes by way of the scratch memory.
void scale(const int64_t* arguments, int64_t first, int64_t last, void* scratch) {
  auto* staged = static_cast<float*>(scratch);
  for (int64_t row = first; row < last; ++row) {
    std::copy_n(array_at<float>(arguments[0]) + row * kWidth, kWidth, staged);
    std::transform(staged, staged + kWidth, array_at<float>(arguments[1]) + row * kWidth,
                   [&](float value) { return value * static_cast<float>(arguments[2]); });
  }
}

// (from, bias, to)
void shift(const int64_t* arguments, int64_t first, int64_t last, void* /*scratch*/) {
  for (int64_t i = first * kWidth; i < last * kWidth; ++i) {
    array_at<float>(arguments[2])[i] =
        array_at<float>(arguments[0])[i] + array_at<float>(arguments[1])[i % kWidth];
  }
}

// (table, picks, to; rows)
void pick(const int64_t* arguments, int64_t first, int64_t last, void* /*scratch*/) {
  for (int64_t i = first; i < last; ++i) {
    int64_t row = array_at<int64_t>(arguments[1])[i];
    if (row < 0 || row >= arguments[3]) {
      *std::bit_cast<int32_t*>(arguments[4]) = static_cast<int32_t>(arguments[5]);
      row = 0;
    }
    std::copy_n(array_at<float>(arguments[0]) + row * kWidth, kWidth,
                array_at<float>(arguments[2]) + i * kWidth);
  }
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

SharedBytes code_for(DeviceKind device, const fake_cuda::Cubin& kernel) {
  if (device == DeviceKind::Cuda) return share(bytes_of(kernel));
  // An image that only jumps to the host function, as an import's slot would.
  return share(bytes_of(cpu::ImageHeader{.entry = sizeof(cpu::ImageHeader)}) +
               bytes_of(cpu::ImportSlot{.address = reinterpret_cast<uint64_t>(kernel.kernel)}));
}

}  // namespace

Program example(DeviceKind device) {
  const bool gpu = device == DeviceKind::Cuda;
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m", {0, 3000});
  Tensor bias(DType::F32, {2 * kWidth});  // Only its second half is used.
  for (int i = 0; i < kWidth; ++i) bias.set_int(kWidth + i, 10 * (i + int64_t{1}));
  const Address first = {Space::Buffer, 0};
  const Address second = {Space::Buffer, 1};
  const Address shifted = {Space::Output, 0};
  return {
      .device = device,
      .target = gpu ? "sm_90" : "x86-64",
      .architecture = gpu ? 90 : 1,
      .inputs = {{"x", DType::F32, {n, kWidth}}, {"picks", DType::I64, {m}}},
      .outputs = {{"shifted", DType::F32, {n, kWidth}}, {"picked", DType::F32, {m, kWidth}}},
      .metadata = {{"author", "nobody"}},
      .constants = {{bias.storage(), static_cast<size_t>(bias.bytes())}},
      .code = {{"scale", code_for(device, {scale, 2, 1})},
               {"shift", code_for(device, {shift, 3, 0})},
               {"pick", code_for(device, {pick, 3, 1})}},
      .buffers = {{16 * n, {}}, {16 * n, {0}}},
      .steps = {
          Check{"node \"limit\"", less_equal(n, 1000), "{} rows are {} too many", {n, n - 1000}},
          Launch{"copy", 0, {n}, 1, 1, 16, {{Space::Input, 0}, first}, {1}, true},
          Launch{"double", 0, {n}, 1, 1, 16, {first, second}, {2}, true},
          Launch{
              "shift", 1, {1, n}, 1, 1, 0, {second, {Space::Constant, 0, 16}, shifted}, {}, true},
          Launch{
              "pick", 2, {m}, 1, 1, 0, {shifted, {Space::Input, 1}, {Space::Output, 1}}, {n}, true},
      }};
}

Launch& launch_from(Program& program, std::string_view origin) {
  for (Step& step : program.steps) {
    auto* launch = std::get_if<Launch>(&step);
    if (launch != nullptr && launch->origin == origin) return *launch;
  }
  bug("no launch is from {}", origin);
}

Case::Case(int64_t rows, std::vector<int64_t> chosen, float seed)
    : x(DType::F32, {rows, kWidth}),
      picks(DType::I64, {std::ssize(chosen)}),
      inputs{array_of("x", x), array_of("picks", picks)} {
  for (int64_t i = 0; i < x.count(); ++i) x.set_float(i, seed + static_cast<float>(i));
  for (int64_t i = 0; i < picks.count(); ++i) picks.set_int(i, chosen[i]);
}

std::vector<Tensor> Case::expected() const {
  Tensor shifted(DType::F32, x.shape());
  for (int64_t i = 0; i < x.count(); ++i) {
    shifted.set_float(i, 2 * x.get_float(i) + 10 * static_cast<double>(i % kWidth + 1));
  }
  Tensor picked(DType::F32, {picks.count(), kWidth});
  for (int64_t i = 0; i < picked.count(); ++i) {
    picked.set_float(i, shifted.get_float(picks.get_int(i / kWidth) * kWidth + i % kWidth));
  }
  return {shifted, picked};
}

Array array_of(std::string_view name, Tensor& tensor) {
  return {name, tensor.dtype(), tensor.shape(), {tensor.mutable_data()}};
}

}  // namespace lissom::runtime
