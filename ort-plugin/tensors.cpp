#include "tensors.h"

#include <algorithm>

#include "capi/dlpack_types.h"
#include "onnx/packed_bits.h"

namespace lissom::ort {

// The two number their first 23 types alike, and the later ones in the order that each gained them.
std::variant<onnx::Unsupported, DType> element_type(ONNXTensorElementDataType type) {
  constexpr int kLastInCommon = 23;
  if (type <= kLastInCommon) return onnx::element_type(type);
  switch (static_cast<int>(type)) {
    case kLastInCommon + 1: return DType::U2;
    case kLastInCommon + 2: return DType::I2;
    case kLastInCommon + 3: return DType::F8E8M0;
    default: return onnx::Unsupported{str("a tensor of ONNX Runtime's element type {}", int{type})};
  }
}

bool is_shared(DType dtype) { return dtype != DType::String && onnx::bit_width(dtype) >= 8; }

DType dtype_of(Ort::ConstValue tensor) {
  return capi::from_dlpack(describe(tensor, {kDLCPU, 0}).dtype);
}

onnx::Initializer read_tensor(Ort::ConstValue tensor, Weights weights, const void* staged) {
  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  const auto type = element_type(info.GetElementType());
  if (const auto* unsupported = std::get_if<onnx::Unsupported>(&type)) return *unsupported;
  const DType dtype = std::get<DType>(type);
  if (dtype == DType::String) {
    onnx::StringTensor strings{info.GetShape()};
    for (size_t i = 0; i < info.GetElementCount(); ++i) {
      strings.elements.push_back(tensor.GetStringTensorElement(i));
    }
    return strings;
  }

  const auto* bytes =
      static_cast<const std::byte*>(staged != nullptr ? staged : tensor.GetTensorRawData());
  if (is_shared(dtype) && weights == Weights::Borrowed && bytes != nullptr) {
    return Tensor(dtype, info.GetShape(), {std::shared_ptr<void>(), bytes});
  }
  Tensor copy(dtype, info.GetShape());
  const std::span elements(copy.mutable_data(), copy.bytes());
  if (is_shared(dtype)) {
    std::copy_n(bytes, elements.size(), elements.begin());
  } else {
    onnx::unpack_bits(bytes, onnx::bit_width(dtype), elements);
  }
  return copy;
}

void write_tensor(const DLTensor& from, Ort::UnownedValue to, void* staged) {
  const DType dtype = capi::from_dlpack(from.dtype);
  const size_t count = to.GetTensorTypeAndShapeInfo().GetElementCount();
  if (count == 0) return;
  if (dtype == DType::String) {
    const auto* strings = static_cast<const lissom_string*>(from.data);
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(strings[i].data, strings[i].size,
                  to.GetResizedStringTensorElementBuffer(i, strings[i].size));
    }
    return;
  }
  const std::span elements(static_cast<const std::byte*>(from.data), count * size_of(dtype));
  auto* bytes = static_cast<std::byte*>(staged != nullptr ? staged : to.GetTensorMutableRawData());
  if (is_shared(dtype)) {
    std::ranges::copy(elements, bytes);
  } else {
    onnx::pack_bits(elements, onnx::bit_width(dtype), bytes);
  }
}

DLTensor describe(Ort::ConstValue tensor, DLDevice device) {
  ONNXTensorElementDataType type{};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(
      Ort::GetApi().GetTensorElementTypeAndShapeDataReference(tensor, &type, &shape, &rank));
  return {.data = const_cast<void*>(tensor.GetTensorRawData()),
          .device = device,
          .ndim = static_cast<int32_t>(rank),
          .dtype = capi::to_dlpack(std::get<DType>(element_type(type))),
          .shape = const_cast<int64_t*>(shape)};
}

}  // namespace lissom::ort
