// The values inside kernels.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/memory_scope.h"
#include "dim/dim.h"

namespace lissom::kernel {

// A scalar, or a vector of `lanes` of them.
struct Type {
  DType dtype = DType::F32;
  int lanes = 1;
  bool operator==(const Type&) const = default;
};
std::string to_string(Type type);  // "f32", "f16x8"

// Where a buffer lives, and for a parameter what the kernel does with it.
enum class Scope : uint8_t {
  Input,     // A parameter that is only read. An earlier kernel may have written it.
  Constant,  // A parameter that nothing writes, so it may be read before earlier kernels finish.
  Output,    // A parameter that is written.
  Shared,    // A GPU block's shared memory; on a CPU, the scratch memory of the task's thread.
  Local,     // A thread's registers, or its stack if the indices are not constant once unrolled.
  // Only until tiles are expanded:
  Fragment,  // A matrix in the registers of all the threads that declare it.
  Tensor,    // A matrix in Blackwell's tensor memory.
};

struct BufferNode {
  std::string name;
  DType dtype;
  Shape shape;
  Shape strides;  // In elements.
  Scope scope;
  int alignment;  // Of element 0, in bytes.
  // 32, 64 or 128 for a Shared buffer whose rows have that many bytes. The 16-byte pieces of each
  // row then lie in the order that TMA and tensor cores know, which keeps columns out of one bank.
  int swizzle = 0;
  bool is_inout = false;  // An Output that holds a value already when the kernel starts.
  MemoryScope memory = MemoryScope::Buffer;  // Of a parameter.

  bool is_parameter() const { return scope <= Scope::Output; }
  bool is_read_only() const { return scope == Scope::Input || scope == Scope::Constant; }
  bool is_texture() const { return memory == MemoryScope::Texture; }
};
// Buffers are told apart by address. Their names are unique within a kernel.
using Buffer = std::shared_ptr<const BufferNode>;
// Empty `strides` mean row-major.
Buffer make_buffer(std::string name, DType dtype, Shape shape, Scope scope, int alignment,
                   Shape strides = {});
// Throws an Error unless there is one for each axis.
void require_indices(const Buffer& buffer, const Shape& indices);

// Lane-wise operations, shared with the graph level. All operands have one type, but for the
// condition of Select. Arithmetic on the half types is not allowed: cast to f32 first.
//
// Div and Rem of integers round towards zero, and neither traps: a zero divisor gives zero. Rem of
// floats is fmod. Min and Max pass a NaN on. Round goes to the even neighbour. Not, And, Or and
// Xor are logical on bools and bitwise on integers. Fma may or may not round its product.
enum class Function : uint8_t {
  // clang-format off
  Neg, Abs, Not, Floor, Ceil, Round, Sqrt, Rsqrt, Exp, Exp2, Log, Sin, Cos, Tanh, Erf, Sigmoid, IsNan,
  Log1p, Expm1, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
  Add, Sub, Mul, Div, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight,
  Equal, Less, LessEqual,
  Select, Fma,
  // clang-format on
};
std::string_view to_string(Function function);  // "add", "less_equal", ...
std::optional<Function> parse_function(std::string_view name);
int arity(Function function);
// The element type of the result. Throws an Error if the operands do not suit the function.
DType result_type(Function function, std::span<const DType> operands);

enum class Reducer : uint8_t {
  // clang-format off
  Sum, Product, Min, Max,  // Of one operand.
  // clang-format on
  Dot,                // Sum of the products of two operands. Half operands give an f32 result.
  SoftmaxDot,         // Sum of softmax(first operand) * second. The second may be of a half type.
  GuardedSoftmaxDot,  // The same, but a softmax that is NaN (all keys masked) counts as zeros.
};
std::string_view to_string(Reducer reducer);
std::optional<Reducer> parse_reducer(std::string_view name);

enum class ExprKind : uint8_t {
  Constant,  // `real` or `integer` (by the type), in every lane.
  Size,      // dims[0] as a scalar integer or bool.
  Apply,     // `function` of the operands.
  Cast,      // Lane by lane, as in C; floats round to the nearest, and any nonzero is true.
  Bitcast,   // The same bits as another type of the same size in all.
  Load,      // buffer[dims], and the elements after it for a vector. See `guard` and `count`.

  // Only in blocks:
  Reduce,  // `reducer` of the operands over all values of the indices `dims`.
  Choose,  // operands[0] if the condition dims[0] holds, else operands[1]; the other is not read.
  Lookup,  // operands[1], with the index dims[0] bound to the integer operands[0]. A value outside
           // the index's extent is clamped, and the run reports an error.

  // Only in loops:
  Variable,  // The value that a Let gave to `name`.

  Splat,      // A scalar in every lane.
  Shuffle,    // Lanes `picks` of the operands laid end to end. One pick gives a scalar.
  Address,    // Of buffer[dims], as an argument of an intrinsic.
  Intrinsic,  // The hardware operation `name` (see intrinsics.h); `picks` are its immediates.
};

struct ExprNode;

// Immutable and shared. In a block, a node that is reached twice is computed once. In loops, an
// expression is computed where it stands, and a Let shares a value.
class Expr {
 public:
  Expr() = default;
  explicit Expr(ExprNode node);
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  const ExprNode* get() const { return node_.get(); }
  explicit operator bool() const { return node_ != nullptr; }
  Type type() const;

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  ExprKind kind;
  Type type;
  std::vector<Expr> operands;
  Shape dims;
  Buffer buffer;
  // A load reads nothing and gives zeros unless the condition `guard` holds, and reads only its
  // first `count` lanes (0 to all) and gives zeros in the rest. GPUs take only full counts.
  Dim guard = 1;
  Dim count = 1;
  Function function = Function::Add;
  Reducer reducer = Reducer::Sum;
  double real = 0;
  int64_t integer = 0;
  std::string name;
  std::vector<int> picks;
  std::string code;  // Of inline PTX.

  // Whether `dims` are indices that it gives values to.
  bool binds_indices() const { return kind == ExprKind::Reduce || kind == ExprKind::Lookup; }
};

inline Type Expr::type() const { return node_->type; }

// The functions below check their operands' types, and throw an Error that names the mismatch.
Expr constant(Type type, double value);
Expr integer(Type type, int64_t value);
Expr size(const Dim& value, DType dtype = DType::I64);
Expr holds(const Dim& condition);  // As a bool.
// Scalar operands beside vectors are splatted.
Expr apply(Function function, std::vector<Expr> operands);
Expr cast(const Expr& value, DType dtype);  // Gives `value` itself if it has that type.
Expr load(const Buffer& buffer, Shape indices, int lanes = 1, const Dim& guard = 1,
          const std::optional<Dim>& count = {});

Expr reduce(Reducer reducer, Shape over, std::vector<Expr> operands);
Expr choose(const Dim& condition, const Expr& then, const Expr& otherwise);
Expr lookup(const Dim& index, const Expr& value, const Expr& body);

Expr variable(std::string name, Type type);
Expr bitcast(const Expr& value, Type type);
Expr splat(const Expr& value, int lanes);  // Gives `value` itself if it has that many lanes.
Expr shuffle(std::vector<Expr> operands, std::vector<int> picks);
Expr slice_lanes(const Expr& vector, int first, int count = 1);
Expr join_lanes(std::vector<Expr> parts);
Expr address(const Buffer& buffer, Shape indices);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr fma(const Expr& a, const Expr& b, const Expr& c);
// Unlike choose(), these compute both values.
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);
Expr select(const Dim& condition, const Expr& then, const Expr& otherwise);

// Whether it is a constant with no bit set.
bool is_zero(const Expr& value);

// What a reduction of nothing gives, and one step of Sum, Product, Min or Max.
Expr identity(Reducer reducer, Type type);
Expr combine(Reducer reducer, const Expr& a, const Expr& b);

// How many elements lie from the first to the last of a non-empty array. A parameter with one axis
// of this size may stand for that array, as a flat one.
Dim span_of(const Shape& shape, const Shape& strides);

// How many elements buffer[indices] lies after element 0, with any swizzle applied.
Dim offset_in(const Buffer& buffer, std::span<const Dim> indices);

}  // namespace lissom::kernel
