// Between the C API's values and the runtime's.
#pragma once

#include <lissom/lissom.h>

#include <memory>

#include "runtime/model.h"

namespace lissom::capi {

// Whose memory a tensor is in. Throws an Error unless that is the host or `ours`.
DeviceKind place_of(const lissom_value& value, const runtime::DeviceInfo& ours);

// The elements of a tensor of numbers: borrowed if they are dense, else copied.
Tensor dense_elements(const lissom_value& value);

// Null is nothing. The object borrows from the value.
runtime::Object to_object(const lissom_value* value, const runtime::DeviceInfo& ours);

// The value shares the object's elements.
std::unique_ptr<lissom_value> to_value(runtime::Object object, int device_index);

}  // namespace lissom::capi
