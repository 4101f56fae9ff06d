// Writes a kernel's loops in a C-like language. A subclass adds what is the language's own: the
// function's head, its memory and its intrinsics.
#pragma once

#include <unordered_set>

#include "emit/source/functions.h"
#include "kernel/kernel.h"

namespace lissom::emit::source {

// What a statement computes, apart from its nested statements; null if nothing.
kernel::Expr expression_of(const kernel::Statement& statement);

// What one instruction moves of the next `lanes` elements.
kernel::Type next_piece(const kernel::Buffer& buffer, int lanes);

class Writer {
 public:
  explicit Writer(const kernel::Kernel& kernel);
  virtual ~Writer() = default;

  Text& text() { return text_; }
  Value value(const kernel::Expr& expr);
  // The variable that holds the word `after` words from an element of a Local buffer.
  std::string slot(const kernel::Buffer& local, const Shape& indices, int after);

 protected:
  // Gives the declaration of a parameter that holds the size.
  std::string declare_size(const Dim& size);
  // Takes the grid's or the thread's index from one of the language's own expressions.
  void declare_index(const Dim& index, const std::string& builtin);
  void write(const kernel::Body& body);

  // Splits an offset into what varies at run time, and what is constant once loops are unrolled.
  std::pair<Dim, Dim> split_offset(const Dim& offset) const;

 private:
  // These two see only parameters and Shared buffers. The offset counts elements.
  virtual Value load(const kernel::Buffer& buffer, const Dim& offset, int lanes,
                     const Dim& guard) = 0;
  virtual void store(const kernel::Buffer& buffer, const Dim& offset, const Value& value,
                     const Dim& guard) = 0;
  virtual Value intrinsic(const kernel::ExprNode& call) = 0;
  // For a language that has textures. The place is a layer, a row and a column.
  virtual Value load_texel(const kernel::Buffer& texture, const Shape& place, const Dim& guard);
  virtual void store_texel(const kernel::Buffer& texture, const Shape& place, const Value& value,
                           const Dim& guard);

  // Computes here the address that a load at this offset will need.
  virtual void prepare(const kernel::Buffer& buffer, const Dim& offset) = 0;

  // In look_ahead.cpp.
  bool look_ahead(std::span<const kernel::Statement> next, bool certain);
  bool look_ahead(const kernel::Expr& root, bool certain);

  void survey(const kernel::ExprNode& node);
  void survey_access(const kernel::Buffer& buffer, const Shape& indices, int lanes);

  void write(const kernel::Store& store);
  void write(const kernel::Block& block);
  void write(const kernel::Let& let);
  void write(const kernel::Bind& bind);
  void write(const kernel::Allocate& allocate);
  void write(const kernel::For& loop);
  void write(const kernel::If& branch);
  void write(const kernel::Do& action);

  Value shuffle(const kernel::ExprNode& node);
  Value load_texture(const kernel::ExprNode& node);
  Value load_local(const kernel::ExprNode& node);
  void store_local(const kernel::Store& store, const Value& value);
  int lanes_per_slot(const kernel::Buffer& local) const;

  Text text_;
  Rounding rounding_ = Rounding::Approximate;
  std::unordered_map<std::string, Value> variables_;
  std::unordered_set<std::string> unrolled_;  // The indices of the unrolled loops that are open.
  std::unordered_map<kernel::Buffer, std::string> locals_;
  // Local buffers that are accessed in parts of a register, and so have one for each element.
  std::unordered_set<kernel::Buffer> unpacked_;
};

}  // namespace lissom::emit::source
