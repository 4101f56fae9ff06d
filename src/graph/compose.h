// Everyday operations in terms of the primitives, with NumPy's conventions. Those that would change
// nothing add nothing.
#pragma once

#include "graph/builder.h"

namespace lissom::graph {

// A constant of rank 0.
Value scalar(Builder& build, DType dtype, double value);
// An i64 of rank 0, and an i64 vector, whose elements may be symbolic.
Value size_scalar(Builder& build, const Dim& value);
Value size_vector(Builder& build, Shape values);

Value cast(Builder& build, Value x, DType dtype);
Value reshape(Builder& build, Value x, Shape shape);
Value transpose(Builder& build, Value x, std::vector<int64_t> perm);
// Takes axis `from` out, and puts it back so that it is axis `to`.
Value move_axis(Builder& build, Value x, int64_t from, int64_t to);
Value slice(Builder& build, Value x, int64_t axis, const Dim& start, const Dim& count,
            int64_t step = 1);
// A vector as a tensor of the given rank that has size 1 on every axis but one.
Value along_axis(Builder& build, Value vector, int64_t axis, int rank);

// The shape that two shapes broadcast to. What cannot be proved is checked at run time.
Shape broadcast_shapes(Builder& build, const Shape& a, const Shape& b);
// Adds leading axes, and repeats those of size 1.
Value broadcast_to(Builder& build, Value x, const Shape& shape);

// A Map whose operands broadcast.
Value map(Builder& build, kernel::Function function, std::vector<Value> operands);
// The same, with a constant as the second operand.
Value map(Builder& build, kernel::Function function, Value x, double number);

// Batch axes broadcast, and a vector counts as one row on the left or one column on the right.
Value matmul(Builder& build, Value a, Value b);

// These keep the reduced axes, with size 1.
Value reduce(Builder& build, kernel::Reducer reducer, Value x, std::vector<int64_t> axes);
Value mean(Builder& build, Value x, const std::vector<int64_t>& axes);

// exp(x - max) / sum, in f32 if x is of a half type.
Value softmax(Builder& build, Value x, const std::vector<int64_t>& axes);

// The parts of a layer norm, all in the compute_type() of x.
struct Normalized {
  Value value;  // (x - mean) * inverse_deviation
  Value mean;
  Value inverse_deviation;  // rsqrt(variance + epsilon)
};
Normalized normalize(Builder& build, Value x, const std::vector<int64_t>& axes, double epsilon);

}  // namespace lissom::graph
