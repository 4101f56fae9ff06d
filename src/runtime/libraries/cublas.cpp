// Runs a matmul and its epilogue in cuBLASLt. Its matrices are column-major, so it is asked for the
// transposed product: right' x left'.
#include "runtime/libraries/cublas.h"

#include <cstring>
#include <numeric>

#include "base/error.h"
#include "runtime/cuda/weights.h"
#include "runtime/libraries/cublas_api.h"
#include "runtime/libraries/library.h"

namespace lissom::runtime::libraries {
namespace {

using cublas::api;
using cublas::Handle;
using Owned = std::unique_ptr<void, int (*)(Handle)>;

template <class Create, class... Arguments>
Owned make(const Create& create, const cublas::Function<Handle>& destroy, Arguments... arguments) {
  Handle handle = nullptr;
  create(&handle, arguments...);
  return {handle, destroy.unchecked};
}

template <class Setter, class Attribute, class T>
void set(const Setter& setter, const Owned& object, Attribute attribute, T value) {
  setter(object.get(), attribute, static_cast<const void*>(&value), sizeof(T));
}

cublas::DataType data_type(DType dtype) {
  if (dtype == DType::F16) return cublas::DataType::F16;
  return dtype == DType::BF16 ? cublas::DataType::BF16 : cublas::DataType::F32;
}

uint32_t epilogue_of(const Product& product) {
  uint32_t parts = product.has_bias ? cublas::kBias : 0;
  if (product.activation == Product::Activation::Relu) parts += cublas::kRelu;
  if (product.activation == Product::Activation::TanhGelu) parts += cublas::kGelu;
  return parts == 0 ? cublas::kNoEpilogue : parts;
}

// Of a row-major [batch, rows, depth] x [batch, depth, columns].
struct Extents {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t depth = 1;
  int64_t columns = 1;
};

Extents extents_of(const Product& product, const Arguments& arguments) {
  const std::vector<int64_t>& left = arguments.inputs.at(product.left).shape;
  const int64_t leading = std::reduce(left.begin(), left.end() - 2, int64_t{1}, std::multiplies());
  const bool is_batched = product.right >= 0 && arguments.inputs.at(product.right).shape.size() > 2;
  return {.batch = is_batched ? leading : 1,
          .rows = left[left.size() - 2] * (is_batched ? 1 : leading),
          .depth = left.back(),
          .columns = arguments.outputs.at(0).shape.back()};
}

// What a region's calls share.
struct Loaded {
  Product product;
  Handle handle = nullptr;
  const void* weights = nullptr;
  const void* bias = nullptr;
};

class Multiplication final : public Call {
 public:
  Multiplication(const Loaded& loaded, const Extents& extents)
      : loaded_(loaded),
        matmul_(describe()),
        left_(layout(extents.batch, extents.rows, extents.depth)),
        right_(loaded.product.right < 0 ? layout(1, extents.columns, extents.depth)
                                        : layout(extents.batch, extents.depth, extents.columns)),
        result_(layout(extents.batch, extents.rows, extents.columns)) {
    const Owned preference = make(api().create_preference, api().destroy_preference);
    set(api().set_preference, preference, cublas::Preference::MostWorkspaceBytes,
        loaded.product.workspace_bytes);
    // The other ways to split a sum round its parts to the result's type.
    set(api().set_preference, preference, cublas::Preference::ReductionSchemes,
        cublas::kReductionInComputeType);
    int found = 0;
    api().choose(loaded.handle, matmul_.get(), right_.get(), left_.get(), result_.get(),
                 result_.get(), preference.get(), 1, &chosen_, &found);
    if (found == 0) fail("it has no kernel for these shapes");
  }

  int64_t scratch_bytes() const override { return static_cast<int64_t>(chosen_.workspace_bytes); }
  bool can_be_captured() const override { return true; }

  void enqueue(std::span<void* const> arrays, void* scratch, void* stream) override {
    const Product& product = loaded_.product;
    const float alpha = 1;
    const float beta = product.residual < 0 ? 0 : 1;
    const void* right = product.right < 0 ? loaded_.weights : arrays[product.right];
    const void* residual = product.residual < 0 ? arrays.back() : arrays[product.residual];
    api().multiply(loaded_.handle, matmul_.get(), &alpha, right, right_.get(), arrays[product.left],
                   left_.get(), &beta, residual, result_.get(), arrays.back(), result_.get(),
                   &chosen_.algorithm, scratch, chosen_.workspace_bytes, stream);
  }

 private:
  Owned describe() const {
    using enum cublas::MatmulAttribute;
    const Product& product = loaded_.product;
    const auto sums = product.allows_tf32 ? cublas::ComputeType::Tf32 : cublas::ComputeType::F32;
    Owned matmul = make(api().create_matmul, api().destroy_matmul, sums, cublas::DataType::F32);
    if (product.right < 0) set(api().set_matmul, matmul, TransposeA, cublas::kTransposed);
    set(api().set_matmul, matmul, Epilogue, epilogue_of(product));
    if (product.has_bias) set(api().set_matmul, matmul, Bias, loaded_.bias);
    return matmul;
  }

  Owned layout(int64_t batch, int64_t rows, int64_t columns) const {
    Owned made = make(api().create_layout, api().destroy_layout, data_type(loaded_.product.dtype),
                      columns, rows, columns);
    if (batch == 1) return made;
    set(api().set_layout, made, cublas::LayoutAttribute::BatchCount, static_cast<int32_t>(batch));
    set(api().set_layout, made, cublas::LayoutAttribute::BatchStride, rows * columns);
    return made;
  }

  const Loaded& loaded_;
  Owned matmul_;
  Owned left_;
  Owned right_;
  Owned result_;
  cublas::Heuristic chosen_;
};

// For a result that has no elements.
class Nothing final : public Call {
 public:
  int64_t scratch_bytes() const override { return 0; }
  bool can_be_captured() const override { return false; }
  void enqueue(std::span<void* const> /*arrays*/, void* /*scratch*/, void* /*stream*/) override {}
};

class CublasRegion final : public Region {
 public:
  CublasRegion(const SharedBytes& bytes, const DeviceInfo& device)
      : loaded_{.handle = cublas::handle_for(device.index)} {
    if (bytes.size < sizeof(Product)) fail("its description is cut short");
    std::memcpy(&loaded_.product, bytes.data.get(), sizeof(Product));
    const SharedBytes rest = bytes.part(sizeof(Product), bytes.size - sizeof(Product));
    static const cuda::Call<Handle*> get_context("cuCtxGetCurrent");
    Handle context = nullptr;
    get_context(&context);
    constants_ = {context, {&rest, 1}, [&](int64_t size) {
                    return cuda::make(context, cuda::driver().allocate, cuda::driver().free, size);
                  }};
    const auto* start = static_cast<const std::byte*>(constants_.addresses()[0]);
    loaded_.weights = start;
    loaded_.bias = start + loaded_.product.bias_offset;
  }

  std::unique_ptr<Call> prepare(const Arguments& arguments) const override {
    const Extents extents = extents_of(loaded_.product, arguments);
    if (extents.batch * extents.rows * extents.columns == 0) return std::make_unique<Nothing>();
    if (extents.depth == 0) fail("it takes no sum of no terms");
    return std::make_unique<Multiplication>(loaded_, extents);
  }

 private:
  Loaded loaded_;
  cuda::Weights constants_;
};

}  // namespace

std::unique_ptr<Region> load_cublas(const SharedBytes& bytes, const DeviceInfo& device) {
  if (device.kind != DeviceKind::Cuda) fail("it needs an NVIDIA GPU");
  return std::make_unique<CublasRegion>(bytes, device);
}

}  // namespace lissom::runtime::libraries
