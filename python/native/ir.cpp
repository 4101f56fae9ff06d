#include "ir.h"

#include <array>

#include "capi/ir.h"

namespace lissom::python {
namespace {

namespace ir = capi::ir;

constexpr const char* kName = "lissom.module";

const ir::Module& module_of(PyObject* capsule) {
  return *static_cast<ir::Module*>(checked(PyCapsule_GetPointer(capsule, kName)));
}

PyObject* make_handle(ir::Module module) {
  auto owned = std::make_unique<ir::Module>(std::move(module));
  PyObject* capsule = checked(PyCapsule_New(owned.get(), kName, [](PyObject* self) {
    delete static_cast<ir::Module*>(PyCapsule_GetPointer(self, kName));
  }));
  std::ignore = owned.release();
  return capsule;
}

std::vector<std::string> to_names(PyObject* list) {
  return read_list(list, [](PyObject* name) { return std::string(to_text(name)); });
}

PyObject* parse(Arguments args) {
  const char* bytes = checked(PyBytes_AsString(args[0]));
  const std::string text(bytes, PyBytes_Size(args[0]));
  return make_handle(unlocked([&] { return ir::parse(text); }));
}

PyObject* load(Arguments args) {
  const std::string path = to_path(args[0]);
  const Options options = to_options(args[1]);
  return make_handle(unlocked([&] { return ir::load(path, options.get()); }));
}

PyObject* print(Arguments args) {
  const ir::Module& module = module_of(args[0]);
  const std::string text = unlocked([&] { return ir::print(module); });
  return PyBytes_FromStringAndSize(text.data(), std::ssize(text));
}

PyObject* save(Arguments args) {
  const ir::Module& module = module_of(args[0]);
  const std::string path = to_path(args[1]);
  unlocked([&] { ir::save(module, path); });
  return none();
}

PyObject* verify(Arguments args) {
  const ir::Module& module = module_of(args[0]);
  unlocked([&] { ir::verify(module); });
  return none();
}

PyObject* first_difference(Arguments args) {
  const ir::Module& a = module_of(args[0]);
  const ir::Module& b = module_of(args[1]);
  const auto difference = unlocked([&] { return ir::first_difference(a, b); });
  return difference ? to_python(difference->c_str()) : none();
}

PyObject* pass_names(Arguments /*args*/) {
  const std::vector<std::string> names = ir::pass_names();
  return make_tuple(names.size(), [&](size_t i) { return to_python(names[i].c_str()); });
}

PyObject* run(Arguments args) {
  const ir::Module& module = module_of(args[0]);
  const Options options = to_options(args[1]);
  const ir::Passes passes = {to_names(args[2]), to_text(args[3]), to_names(args[4])};
  return make_handle(unlocked([&] { return ir::run(module, options.get(), passes); }));
}

PyObject* compile(Arguments args) {
  const ir::Module& module = module_of(args[0]);
  const Options options = to_options(args[1]);
  const auto watch = watch_compile();
  return model_handle(unlocked([&] { return ir::compile(module, options.get()); }));
}

}  // namespace

void add_ir_functions(PyObject* module) {
  static std::array functions = {
      define<parse, 1>("parse_module"),
      define<load, 2>("load_module"),
      define<print, 1>("print_module"),
      define<save, 2>("save_module"),
      define<verify, 1>("verify_module"),
      define<first_difference, 2>("first_difference"),
      define<pass_names, 0>("pass_names"),
      define<run, 5>("run_passes"),
      define<compile, 2>("compile_module"),
      define<register_function, 2>("register_function"),
      PyMethodDef{},
  };
  check_status(PyModule_AddFunctions(module, functions.data()));
}

}  // namespace lissom::python
