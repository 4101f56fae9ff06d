// What a primitive operation is. Each lives in a file under ops/, as a plain struct:
//
//   struct Transpose {
//     static constexpr std::string_view name = "transpose";
//     std::vector<int64_t> perm;
//     void fields(Fields& f) { f("perm", perm); }                         // Its attributes.
//     Type infer(TypeContext& cx) const;                                  // Its type rule.
//     kernel::Expr element(Operands& in, const Shape& at) const;          // Its meaning.
//   };
//
// An operation with no result or several returns std::vector<Type> from infer(), and has no
// element(). One that only moves elements has `Shape source(const Type& in, const Type& out,
// const Shape& at)`, the index that it reads, in place of element(). One that is no part of any
// kernel has `static constexpr bool on_host = true`, and may take values that are not plain. One
// that does more than give its results says so in `bool has_effect() const`.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <variant>

#include "base/tensor.h"
#include "graph/type.h"
#include "kernel/expr.h"

namespace lissom::graph {

struct Function;
// The functions that an operation runs.
using Regions = std::vector<std::shared_ptr<const Function>>;

// The symbols that an operation gives values to: inside its regions if it has any, else after it.
struct Symbols {
  Shape all;
  bool operator==(const Symbols&) const = default;
};

// Shows an operation's attributes to printing, parsing, hashing and comparison.
class Fields {
 public:
  using Field =
      std::variant<bool*, int64_t*, double*, std::string*, std::vector<int64_t>*, Dim*, Shape*,
                   DType*, Tensor*, kernel::Function*, kernel::Reducer*, std::vector<std::string>*,
                   std::vector<Type>*, Symbols*, Regions*, Type*, Placement*, MemoryScope*>;
  struct Named {
    std::string_view name;
    Field field;
  };

  template <class T>
  void operator()(std::string_view name, T& field) {
    all.push_back({name, &field});
  }

  std::vector<Named> all;
};

// What a type rule sees. A rule throws an Error for operands that cannot be right.
class TypeContext {
 public:
  virtual ~TypeContext() = default;
  virtual int operand_count() const = 0;
  virtual const Type& operand(int index) const = 0;
  std::vector<Type> operands() const;
  // Throws if the condition is false, and has it checked at run time if it cannot be proved. The
  // message is a str() pattern for `values`.
  virtual void require(const Dim& condition, std::string_view message, Shape values) = 0;
};

// What an operation's meaning is written in terms of. Half types do not appear in it: elements
// are read, computed and returned in their compute_type().
class Operands {
 public:
  virtual ~Operands() = default;
  virtual int count() const = 0;
  virtual const Type& type(int operand) const = 0;
  virtual const Type& result() const = 0;
  virtual kernel::Expr read(int operand, const Shape& at) = 0;
  // For a factor of a Dot or the values of a SoftmaxDot, which may come in a half type.
  virtual kernel::Expr read_factor(int operand, const Shape& at) { return read(operand, at); }
  // A new index for a reduction or a lookup to bind.
  virtual Dim new_index(const Dim& extent) = 0;
};

// Any primitive, as an immutable value.
class Op {
 public:
  template <class T>
    requires requires { T::name; }
  Op(T op) : self_(std::make_shared<Model<T>>(std::move(op))) {}  // NOLINT(*-explicit-*)

  std::string_view name() const { return self_->name(); }

  template <class T>
  const T* as() const {
    return name() == T::name ? &static_cast<const Model<T>&>(*self_).op : nullptr;
  }

  // The attributes, to read.
  Fields fields() const { return self_->fields(); }
  // A copy with the attributes that `edit` leaves.
  Op with_fields(const std::function<void(const Fields&)>& edit) const {
    Op copy = *this;
    copy.self_ = self_->clone();
    edit(copy.self_->fields());
    return copy;
  }

  std::vector<Type> infer(TypeContext& cx) const { return self_->infer(cx); }
  // The result's element at an index; null for an operation that has no such meaning.
  kernel::Expr element(Operands& in, const Shape& at) const { return self_->element(in, at); }

  bool on_host() const { return self_->on_host(); }
  // Whether it must run once, in order with others that must, even if nothing uses its results.
  bool has_effect() const { return self_->has_effect(); }

  // Whether each element of the result is one element of the only operand, and which.
  bool is_view() const { return self_->is_view(); }
  Shape source(const Type& in, const Type& out, const Shape& at) const {
    return self_->source(in, out, at);
  }

 private:
  struct Concept {
    virtual ~Concept() = default;
    virtual std::string_view name() const = 0;
    virtual std::shared_ptr<Concept> clone() const = 0;
    virtual Fields fields() = 0;
    virtual std::vector<Type> infer(TypeContext& cx) const = 0;
    virtual kernel::Expr element(Operands& in, const Shape& at) const = 0;
    virtual bool on_host() const = 0;
    virtual bool has_effect() const = 0;
    virtual bool is_view() const = 0;
    virtual Shape source(const Type& in, const Type& out, const Shape& at) const = 0;
  };

  template <class T>
  struct Model final : Concept {
    static constexpr bool kIsView = requires { &T::source; };

    explicit Model(T value) : op(std::move(value)) {}
    std::string_view name() const override { return T::name; }
    std::shared_ptr<Concept> clone() const override { return std::make_shared<Model>(op); }
    Fields fields() override {
      Fields fields;
      if constexpr (requires { &T::fields; }) op.fields(fields);
      return fields;
    }
    std::vector<Type> infer(TypeContext& cx) const override { return {op.infer(cx)}; }
    kernel::Expr element(Operands& in, const Shape& at) const override {
      if constexpr (kIsView) return in.read(0, op.source(in.type(0), in.result(), at));
      if constexpr (requires { &T::element; }) return op.element(in, at);
      return {};
    }
    bool on_host() const override {
      return requires { T::on_host; };
    }
    bool has_effect() const override {
      if constexpr (requires { &T::has_effect; }) return op.has_effect();
      return false;
    }
    bool is_view() const override { return kIsView; }
    Shape source(const Type& in, const Type& out, const Shape& at) const override {
      if constexpr (kIsView) return op.source(in, out, at);
      return {};
    }

    T op;
  };

  std::shared_ptr<Concept> self_;
};

bool operator==(const Op& a, const Op& b);
size_t hash(const Op& op);

// The sizes among an operation's attributes, apart from those in its regions.
Shape sizes_in(const Op& op);
// The symbols that it gives values to, whether after it or in its regions.
Shape symbols_declared_by(const Op& op);
// The symbols that have values after it and had none before.
Shape symbols_bound_by(const Op& op);
// Null for an operation that has none.
const Regions* regions_of(const Op& op);

// What the text calls it.
std::string_view spelling(const Op& op);

// The primitive that the text calls so, with default attributes.
std::optional<Op> find_op(std::string_view name);

}  // namespace lissom::graph
