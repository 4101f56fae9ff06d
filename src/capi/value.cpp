#include "capi/value.h"

#include "base/tensor.h"
#include "capi/guard.h"

using namespace lissom;
using namespace lissom::capi;

namespace {

std::vector<int64_t> checked_shape(const DLTensor& tensor) {
  if (tensor.ndim < 0) fail("a tensor cannot have {} axes", tensor.ndim);
  if (tensor.ndim == 0) return {};
  std::vector<int64_t> shape(required(tensor.shape, "tensor->shape"), tensor.shape + tensor.ndim);
  int64_t bits = std::max<int64_t>(tensor.dtype.bits, 8);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bits, std::max<int64_t>(size, 1), &bits)) {
      fail("a tensor cannot have the shape {}", shape);
    }
  }
  return shape;
}

// A tensor that shares a value's storage, and frees itself when its consumer is done.
struct Exported {
  explicit Exported(const lissom_value& source)
      : value(source.share()),
        managed{
            .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
            .manager_ctx = this,
            .deleter = [](auto* self) { delete static_cast<Exported*>(self->manager_ctx); },
            .flags = source.tensor.dtype.bits < 8 ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0,
            .dl_tensor = value->tensor,
        } {}

  std::unique_ptr<lissom_value> value;
  DLManagedTensorVersioned managed;
};

}  // namespace

lissom_value::lissom_value(const DLTensor& described)
    : is_sequence(false),
      shape(checked_shape(described)),
      strides(described.strides == nullptr
                  ? dense_strides(shape)
                  : std::vector(described.strides, described.strides + described.ndim)),
      tensor(described) {
  tensor.data = static_cast<std::byte*>(described.data) + described.byte_offset;
  tensor.byte_offset = 0;
  tensor.shape = shape.data();
  tensor.strides = strides.data();
}

std::unique_ptr<lissom_value> lissom_value::share() const {
  if (is_sequence) fail("expected a tensor, got a sequence");
  auto shared = std::make_unique<lissom_value>(tensor);
  shared->storage = storage;
  shared->completion = completion;
  return shared;
}

bool lissom_value::is_dense() const {
  if (bytes() == 0) return true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

int64_t lissom_value::bytes() const {
  int64_t bytes = (tensor.dtype.bits + 7) / 8;
  for (const int64_t size : shape) bytes *= size;
  return bytes;
}

lissom_error* lissom_value_from_tensor(const DLTensor* tensor, lissom_value** value) {
  return guard([&] {
    auto made = std::make_unique<lissom_value>(*required(tensor, "tensor"));
    if (made->bytes() > 0) required(tensor->data, "tensor->data");
    required(value, "value");
    *value = made.release();
  });
}

lissom_error* lissom_value_from_sequence(const lissom_value* const* items, size_t count,
                                         lissom_value** value) {
  return guard([&] {
    auto made = std::make_unique<lissom_value>();
    for (size_t i = 0; i < count; ++i) {
      made->items.push_back(required(required(items, "items")[i], "items[i]")->share());
    }
    required(value, "value");
    *value = made.release();
  });
}

const DLTensor* lissom_value_tensor(const lissom_value* value) {
  return value == nullptr || value->is_sequence ? nullptr : &value->tensor;
}

bool lissom_value_is_sequence(const lissom_value* value) {
  return value != nullptr && value->is_sequence;
}

size_t lissom_value_item_count(const lissom_value* value) {
  return value == nullptr ? 0 : value->items.size();
}

const lissom_value* lissom_value_item(const lissom_value* value, size_t index) {
  return index < lissom_value_item_count(value) ? value->items[index].get() : nullptr;
}

lissom_error* lissom_value_to_dlpack(const lissom_value* value, void* stream,
                                     DLManagedTensorVersioned** tensor) {
  return guard([&] {
    required(tensor, "tensor");
    if (required(value, "value")->completion && stream != nullptr) value->completion(stream);
    *tensor = &(new Exported(*value))->managed;
  });
}

void lissom_value_free(lissom_value* value) { delete value; }
