// From a caller's arrays to the values of a program's symbols. Every error names the array.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "runtime/array.h"
#include "runtime/object.h"
#include "runtime/program.h"

namespace lissom::runtime {

// Puts the array for each port at the port's position in `matched`, and checks its type and rank.
// `role` is "input" or "output".
void match_arrays(std::span<const Port> ports, std::span<const Array> arrays, std::string_view role,
                  std::vector<const Array*>& matched);

// Throws an Error unless the caller's array for an output has that shape.
Pointer pointer_of_shape(const Array& output, std::span<const int64_t> shape);

// As match_arrays, for inputs of any kind, which are copied. One that is optional may be left out.
std::vector<Object> match_objects(std::span<const Port> ports, std::span<const NamedObject> inputs);

class SymbolValues {
 public:
  // Takes matched inputs, and checks their sizes.
  SymbolValues(std::span<const Port> ports, std::span<const Array* const> inputs);

  SymbolValues(std::span<const Port> ports, std::span<const Object> inputs);

  // The symbol must outlive this.
  void set(const Dim& symbol, int64_t value);

  int64_t operator()(const Dim& dim) const;
  std::vector<int64_t> operator()(const Shape& dims) const;

 private:
  struct Binding {
    const AtomNode* symbol;
    int64_t value;
    const Port* port;
    size_t axis;
  };

  const Binding* find(const AtomNode& symbol) const;
  void bind(const Port& port, std::span<const int64_t> shape, size_t axis);

  std::vector<Binding> bindings_;
};

}  // namespace lissom::runtime
