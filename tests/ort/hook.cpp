#include "guard.h"

extern "C" __attribute__((visibility("default"))) void set_hook(void (*hook)(const char* name)) {
  lissom::ort::on_callback = hook;
}
