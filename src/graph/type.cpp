#include "graph/type.h"

#include "base/str.h"

namespace lissom::graph {

std::string to_string(const Type& type) { return str("{}{}", type.dtype, type.shape); }

}  // namespace lissom::graph
