// A kernel as CUDA source that needs no header.
#pragma once

#include "emit/cuda/assembly.h"
#include "emit/source/writer.h"
#include "kernel/tma.h"

namespace lissom::emit::cuda {

class Writer final : public source::Writer {
 public:
  explicit Writer(const kernel::Kernel& kernel)
      : source::Writer(kernel), kernel_(kernel), maps_(kernel::tensor_maps(kernel)) {}

  std::string translation_unit() &&;

  // Adds the address of an element in a parameter or a Shared buffer to a statement's inputs.
  std::string address(Assembly& code, const kernel::Buffer& buffer, const Dim& offset);

  std::string address(Assembly& code, const kernel::Expr& element) {
    return address(code, element->buffer, kernel::offset_in(element->buffer, element->dims));
  }
  // The kernel's parameter that holds it.
  std::string name_of(const kernel::TensorMap& map) const;

 private:
  source::Value load(const kernel::Buffer& buffer, const Dim& offset, int lanes,
                     const Dim& guard) override;
  void store(const kernel::Buffer& buffer, const Dim& offset, const source::Value& value,
             const Dim& guard) override;
  source::Value intrinsic(const kernel::ExprNode& call) override;
  void prepare(const kernel::Buffer& buffer, const Dim& offset) override { base(buffer, offset); }

  std::string base(const kernel::Buffer& buffer, const Dim& offset);
  std::string declare_parameters();
  void declare_indices();
  void declare_shared();
  std::string predicate(const Dim& guard);

  const kernel::Kernel& kernel_;
  std::vector<kernel::TensorMap> maps_;
  std::unordered_map<kernel::Buffer, std::string> bases_;
};

// In intrinsics.cpp.
source::Value write_intrinsic(Writer& writer, const kernel::ExprNode& call);
// In tma.cpp and tcgen05.cpp.
source::Value tma_load(Writer& writer, const kernel::ExprNode& call);
source::Value tma_store(Writer& writer, const kernel::ExprNode& call);
source::Value tcgen05_mma(Writer& writer, const kernel::ExprNode& call);
source::Value tcgen05_load(Writer& writer, const kernel::ExprNode& call);

}  // namespace lissom::emit::cuda
