#include "capi/objects.h"

#include "capi/dlpack_types.h"
#include "capi/value.h"

namespace lissom::capi {
namespace {

using runtime::Object;

Object strings_of(const lissom_value& value) {
  Object object = Object::of(Tensor(from_dlpack(value.tensor.dtype), value.shape, nullptr));
  const auto* first = static_cast<const lissom_string*>(value.tensor.data);
  for (const lissom_string& text : std::span(first, object.tensor.count())) {
    if (text.data == nullptr && text.size > 0) fail("one of its strings has no data");
    object.strings.emplace_back(std::string_view(text.data, text.size));
  }
  return object;
}

// The elements of a tensor of strings, and what they point to.
struct StringStorage {
  explicit StringStorage(std::vector<std::string> taken) : texts(std::move(taken)) {
    for (const std::string& text : texts) elements.push_back({text.c_str(), text.size()});
  }

  std::vector<std::string> texts;
  std::vector<lissom_string> elements;
};

}  // namespace

DeviceKind place_of(const lissom_value& value, const runtime::DeviceInfo& ours) {
  const DLDevice place = value.tensor.device;
  const DeviceKind kind = from_dlpack(place.device_type);
  if (kind != DeviceKind::Cpu && (kind != ours.kind || place.device_id != ours.index)) {
    fail("it is on {}:{}, but the model is on {}:{}", kind, place.device_id, ours.kind, ours.index);
  }
  return kind;
}

Tensor dense_elements(const lissom_value& value) {
  const DType dtype = from_dlpack(value.tensor.dtype);
  const std::shared_ptr<const std::byte> borrowed(std::shared_ptr<void>(),
                                                  static_cast<std::byte*>(value.tensor.data));
  if (value.is_dense()) return {dtype, value.shape, borrowed};
  if (from_dlpack(value.tensor.device.device_type) != DeviceKind::Cpu) {
    fail("a tensor on the GPU must be contiguous");
  }
  return Tensor(dtype, {}, borrowed).view(value.shape, value.strides).dense();
}

Object to_object(const lissom_value* value, const runtime::DeviceInfo& ours) {
  if (value == nullptr) return {};
  if (value->is_sequence) {
    std::vector<Object> items;
    items.reserve(value->items.size());
    for (const auto& item : value->items) items.push_back(to_object(item.get(), ours));
    return Object::of(std::move(items));
  }
  const DeviceKind place = place_of(*value, ours);
  if (value->holds_numbers()) return Object::of(dense_elements(*value), place);
  if (place != DeviceKind::Cpu || !value->is_dense()) {
    fail("a tensor of strings must be contiguous, and on the host");
  }
  return strings_of(*value);
}

std::unique_ptr<lissom_value> to_value(Object object, int device_index) {
  if (object.kind == Object::Kind::Nothing) return nullptr;
  if (object.kind == Object::Kind::Sequence) {
    auto sequence = std::make_unique<lissom_value>();
    for (Object& item : object.items) {
      sequence->items.push_back(to_value(std::move(item), device_index));
    }
    return sequence;
  }
  const Tensor& tensor = object.tensor;
  std::shared_ptr<void> storage = tensor.storage();
  if (tensor.dtype() == DType::String) {
    const auto strings = std::make_shared<StringStorage>(std::move(object.strings));
    storage = {strings, strings->elements.data()};
  }
  auto value = std::make_unique<lissom_value>(DLTensor{
      .data = storage.get(),
      .device = to_dlpack(object.device, device_index),
      .ndim = static_cast<int32_t>(tensor.shape().size()),
      .dtype = to_dlpack(tensor.dtype()),
      .shape = const_cast<int64_t*>(tensor.shape().data()),
  });
  value->storage = std::move(storage);
  return value;
}

}  // namespace lissom::capi
