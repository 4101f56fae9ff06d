// A kernel as CUDA source that needs no header.
#pragma once

#include "emit/cuda/assembly.h"
#include "emit/source/writer.h"

namespace lissom::emit::cuda {

class Writer final : public source::Writer {
 public:
  explicit Writer(const kernel::Kernel& kernel) : source::Writer(kernel), kernel_(kernel) {}

  std::string translation_unit() &&;

  // Adds the address of an element in a parameter or a Shared buffer to a statement's inputs.
  std::string address(Assembly& code, const kernel::Buffer& buffer, const Dim& offset);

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
  std::unordered_map<kernel::Buffer, std::string> bases_;
};

// In intrinsics.cpp.
source::Value write_intrinsic(Writer& writer, const kernel::ExprNode& call);

}  // namespace lissom::emit::cuda
