// The most that a device can do, which a profile holds each kernel against.
#pragma once

namespace lissom::runtime {

// All are per second.
struct Peaks {
  bool is_measured = false;  // Or else worked out from the device's clocks.
  double bytes = 0;
  // Operations on factors of these types, of which a product and its sum are two.
  double f64 = 0;
  double f32 = 0;
  double tf32 = 0;
  double half = 0;
  double int8 = 0;
};

}  // namespace lissom::runtime
