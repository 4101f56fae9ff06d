#include "graph/meaning.h"

#include "base/str.h"

namespace lissom::graph {
namespace {

class BufferOperands final : public Operands {
 public:
  BufferOperands(std::span<const Type> types, const Type& result) : types_(types), result_(result) {
    for (const Type& type : types) {
      buffers_.push_back(kernel::make_buffer(str("operand{}", buffers_.size()),
                                             storage_type(type.dtype), type.shape,
                                             kernel::Scope::Input, 1));
    }
  }

  const std::vector<kernel::Buffer>& buffers() const { return buffers_; }

  int count() const override { return static_cast<int>(types_.size()); }
  const Type& type(int operand) const override { return types_[operand]; }
  const Type& result() const override { return result_; }
  kernel::Expr read(int operand, const Shape& at) override {
    return kernel::cast(kernel::load(buffers_[operand], at), compute_type(type(operand).dtype));
  }
  // No model's symbol has such a name.
  Dim new_index(const Dim& extent) override { return Dim::index(str("#{}", indices_++), extent); }

 private:
  std::span<const Type> types_;
  const Type& result_;
  std::vector<kernel::Buffer> buffers_;
  int indices_ = 0;
};

}  // namespace

Meaning meaning_of(const Op& op, std::span<const Type> operands, const Type& result) {
  BufferOperands in(operands, result);
  Meaning meaning{.operands = in.buffers()};
  for (const Dim& size : result.shape) meaning.axes.push_back(in.new_index(size));
  meaning.element = op.element(in, meaning.axes);
  return meaning;
}

}  // namespace lissom::graph
