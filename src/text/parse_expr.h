// Reads the values inside kernels.
#pragma once

#include "kernel/expr.h"
#include "text/parse_basics.h"

namespace lissom::text {

// buffer[indices; lanes=..., count=..., if=...]
struct Access {
  kernel::Buffer buffer;
  Shape indices;
  std::optional<int> lanes;
  std::optional<Dim> count;
  Dim guard = 1;
};

class ExprParser {
 public:
  ExprParser(Tokens& tokens, DimParser& dims)
      : tokens_(tokens), dims_(dims), buffers_(tokens, "buffer"), values_(tokens, "value") {}

  kernel::Expr expr();
  Access access();
  // What follows a '%'.
  const Token& value_name();

  Names<kernel::Buffer>& buffers() { return buffers_; }
  Names<kernel::Expr>& values() { return values_; }

 private:
  kernel::Expr any_expr();
  void limit_depth(const kernel::Expr& node);
  kernel::Expr address();
  kernel::Expr inline_ptx();
  kernel::Expr intrinsic();
  kernel::Expr constant(kernel::Type type);
  kernel::Expr call(const Token& name);
  kernel::Expr binding_call(const Token& name);
  Dim only_dim(std::string_view close);
  std::vector<int> immediates();
  std::vector<kernel::Expr> operands_until_close(std::optional<size_t> count = {});
  std::vector<kernel::Expr> operands(std::optional<size_t> count = {});

  Tokens& tokens_;
  DimParser& dims_;
  Names<kernel::Buffer> buffers_;
  Names<kernel::Expr> values_;
  // Each entry holds its node too, so that no other node can take that address.
  std::unordered_map<const kernel::ExprNode*, std::pair<kernel::Expr, int>> depths_;
};

}  // namespace lissom::text
