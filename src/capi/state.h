// What a state's handle holds.
#pragma once

#include <lissom/lissom.h>

#include "runtime/decoder_state.h"

struct lissom_state {
  lissom::runtime::DecoderState state;
};
