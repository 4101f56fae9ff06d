// For very many rows: one block on each multiprocessor, which works through many tiles.
#pragma once

#include "schedule/gpu/tensor_core/matrix.h"

namespace lissom::schedule::tensor_core {

void write_persistent(Worker& worker, const Access& access, const Matrices& matrices);

}  // namespace lissom::schedule::tensor_core
