// The command line's grammar.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "base/error.h"
#include "base/parse_number.h"
#include "base/str.h"
#include "capi/progress.h"
#include "commands.h"
#include "quantize.h"
#include "trtexec.h"

namespace lissom::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr int kMismatch = 3;

// CLI11 takes them from the back.
std::vector<std::string> in_parsing_order(const std::vector<std::string>& words) {
  try {
    const std::vector<std::string> ours = from_trtexec(words);
    return {ours.rbegin(), ours.rend()};
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
}

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", lissom_version());
    app_.require_subcommand(0, 1);
    app_.footer("trtexec's spellings work too: lissom --onnx=m.onnx --saveEngine=m.lsm --fp16");

    CLI::App& compiling = model_command("compile", "Compile a model to an .lsm file", compile);
    compiling.add_option("-o,--output", args_.output, "The .lsm file")
        ->type_name("FILE")
        ->required();
    add_tuning(compiling);
    add_threads(compiling);
    add_json(compiling);

    CLI::App& running = model_command("run", "Run a model once", run);
    add_inputs(running);
    running
        .add_flag("--interpret", args_.interprets, "Compile nothing, and use the slow interpreter")
        ->excludes("--shapes");
    running.add_option("-o,--output", args_.output, "An .npz file to write")->type_name("FILE");

    add_timing(model_command("bench", "Time a model", bench));
    add_profile(model_command("profile", "Time each kernel of a model", profile));

    add_comparison(model_command(
        "check", "Compare a model with an unoptimised run or saved outputs",
        [this](const Arguments& args) { status_ = check_model(args) ? 0 : kMismatch; }));

    add_inspecting(model_command("inspect", "Describe a model, as compiled", inspect));
    add_passes(model_command("opt", "Print a model's IR at any stage", opt));
    add_quantizing(command("quantize", "Write an ONNX model again in INT8", quantize));
    add_json(command("devices", "List the devices of this machine", list_devices));
  }

  int parse_and_run(int count, char** words) {
    try {
      if (count > 1 && words[1][0] != '-') require_command(words[1]);
      app_.parse(in_parsing_order({words + 1, words + count}));
      if (app_.get_subcommands().empty()) require_command("");
      return status_;
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      std::fprintf(stderr, "lissom: error: %s (see --help)\n", error.what());
      return kBadUsage;
    }
  }

 private:
  using Action = std::function<void(const Arguments&)>;

  void require_command(const std::string& word) const {
    std::vector<std::string> names;
    for (const CLI::App* known : app_.get_subcommands({})) names.push_back(known->get_name());
    if (std::ranges::count(names, word) > 0) return;
    throw CLI::ValidationError(str(
        "{}; the commands are {}",
        word.empty() ? "a command is needed" : str("unknown command \"{}\"", word), join(names)));
  }

  CLI::App& command(const std::string& name, const std::string& help, const Action& action) {
    return *app_.add_subcommand(name, help)->callback([this, action] { action(args_); });
  }

  CLI::App& model_command(const std::string& name, const std::string& help, const Action& action) {
    CLI::App& made = command(name, help, [action](const Arguments& args) {
      const auto watch = capi::watch_progress();
      action(args);
    });
    made.add_option("MODEL", args_.model, "An .onnx, .lir or .lsm file")->type_name("")->required();
    made.option_defaults()->group("Compiling");
    add_setting(made, "device", "DEVICE", "cpu (the default), cuda[:N] or opencl[:N]");
    add_setting(made, "target", "NAMES",
                "x86-64-v3, sm_90, ..., or a list (default: the device at hand)");
    add_setting(made, "precision", "TYPE", "fp32 (the default), tf32, fp16 or bf16");
    add_setting(made, "keep-fp32", "NODES",
                "ONNX nodes that stay in fp32 whatever the precision: a,b");
    add_setting(made, "output-names", "VALUES", "Cut the model, and give these values: a,b");
    add_importing(made);
    add_sets_of_shapes(made, "opt", "The shapes to be fastest at: ids:1x128,mask:1x128");
    add_sets_of_shapes(made, "min", "The smallest shapes to expect, though others still run");
    add_sets_of_shapes(made, "max", "The largest shapes to expect, though others still run");
    add_setting(made, "offload", "LIBRARIES", "Hand regions to tensorrt, cublas, or a list");
    add_setting(made, "workspace", "BYTES",
                "The most scratch memory for an offloaded region: 512M");
    add_setting(made, "save-regions", "FOLDER", "Write each offloaded region there, as ONNX");
    add_setting(made, "fix-shapes", "SHAPES", "The only shapes to accept");
    add_setting(made, "cache-dir", "FOLDER", "Where the cache's folder lies (default: ~/.cache)");
    add_setting(made, "entry", "NAME", "Only this part of a decoder: plain, first, prompt or step");
    add_switch(made, "cache", "Keep even a quick compile; or neither read nor fill the cache");
    made.option_defaults()->group("Options");
    return made;
  }

  // An option that goes to the library as it is.
  void add_setting(CLI::App& to, const std::string& flag, const std::string& type,
                   const std::string& help) {
    const auto store = [this, flag](const std::string& value) { set(flag, value); };
    to.add_option_function<std::string>("--" + flag, store, help)->type_name(type);
  }

  // The same for one that is true or false.
  void add_switch(CLI::App& to, const std::string& flag, const std::string& help) {
    const auto store = [this, flag](int64_t count) { set(flag, count > 0 ? "true" : "false"); };
    to.add_flag_function(str("--{0},!--no-{0}", flag), store, help);
  }

  void set(std::string key, const std::string& value) {
    std::ranges::replace(key, '-', '_');
    args_.options[key] = value;
  }

  void add_importing(CLI::App& to) {
    add_setting(to, "operators", "FILE", "A .lir file that defines custom ONNX operators");
    add_setting(to, "seed", "N", "For the random operators that have no seed of their own");
    add_setting(to, "size-names", "RULE", "equal (the default) or ignore, for sizes of one name");
  }

  void add_threads(CLI::App& to) {
    add_setting(to, "threads", "N", "CPU threads (default: all that may be used)");
  }

  void add_sets_of_shapes(CLI::App& to, const std::string& part, const std::string& help) {
    const auto store = [this, part](const std::vector<std::string>& sets) {
      args_.options[part + "_shapes"] = join(sets, ";");
    };
    to.add_option_function<std::vector<std::string>>("--" + part + "-shapes", store,
                                                     help + "; may be repeated")
        ->type_name("SHAPES")
        ->allow_extra_args(false);
  }

  void add_tuning(CLI::App& to) {
    add_setting(to, "tune", "SECONDS", "Time candidates on the device, and remember the winners");
  }

  void add_json(CLI::App& to) { to.add_flag("--json", args_.json, "Print JSON"); }

  void add_shapes(CLI::App& to, const std::string& help) {
    to.add_option("--shapes", args_.shapes, help)->type_name("SHAPES");
  }

  void add_inputs(CLI::App& to) {
    to.add_option("-i,--inputs", args_.inputs,
                  "An .npz file, [NAME=]FILE.npy or .pb, or a folder; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
    const std::string help = "Make up the other inputs, at these shapes";
    if (to.get_name() == "bench") {
      to.add_option("--shapes", args_.timed_shapes, help + "; may be repeated")
          ->type_name("SHAPES")
          ->delimiter(';')
          ->allow_extra_args(false);
    } else {
      add_shapes(to, help);
    }
    add_threads(to);
    add_setting(to, "memory-limit", "BYTES", "Refuse a run that needs more, such as 512M");
    add_switch(to, "dependent-launch", "Let a GPU kernel overlap the one before (the default)");
    add_switch(to, "check-weights", "Hold an .lsm file's weights to their checksums (the default)");
    add_json(to);
  }

  void add_timing(CLI::App& to) {
    add_inputs(to);
    add_tuning(to);
    to.add_option("--seconds", args_.seconds, "How long to time for (default: 1)")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.0, 86400.0).description(""));
    to.add_option("--callers", args_.callers, "Threads that call the model at once (default: 1)")
        ->type_name("N")
        ->check(CLI::Range(1, 1024).description(""));
  }

  void add_inspecting(CLI::App& to) {
    add_shapes(to, "Work out the outputs' shapes and the memory for these");
    add_json(to);
    to.add_flag("--kernels", args_.lists_kernels, "List the launches, with their ONNX nodes");
    to.add_option("--dot", args_.output, "Only write the fused graph for Graphviz; - to print it")
        ->type_name("FILE")
        ->excludes("--shapes", "--json", "--kernels");
  }

  void add_profile(CLI::App& to) {
    add_inputs(to);
    to.add_option("--repeats", args_.repeats, "How often to time each kernel (default: 9)")
        ->type_name("N")
        ->check(CLI::Range(1, 10000).description(""));
    to.add_option("--trace", args_.output, "A Chrome trace to write")->type_name("FILE");
  }

  void add_comparison(CLI::App& to) {
    add_inputs(to);
    to.add_option("--outputs", args_.saved_outputs,
                  "Saved outputs to compare with, given as inputs are")
        ->type_name("FILE")
        ->allow_extra_args(false);
    to.add_option("--tolerance",
                  "The relative error allowed (default: 1e-4; 1e-2 in fp16, 8e-2 in bf16), or that "
                  "of one output; may be repeated")
        ->type_name("[NAME=]ERROR")
        ->take_all()
        ->each([this](const std::string& text) { add_tolerance(text); });
  }

  void add_tolerance(const std::string& text) {
    const size_t start = text.rfind('=') + 1;
    const double error = parse_number<double>(text.substr(start)).value_or(-1);
    if (!std::isfinite(error) || error < 0) {
      throw CLI::ValidationError(str("\"{}\" is not an error such as 1e-3 or logits=1e-3", text));
    }
    if (start == 0) args_.tolerance = error;
    if (start > 0) args_.tolerances[text.substr(0, start - 1)] = error;
  }

  void add_quantizing(CLI::App& to) {
    to.add_option("MODEL", args_.model, "An .onnx file")->type_name("")->required();
    to.add_option("-o,--output", args_.output, "The .onnx file to write")
        ->type_name("FILE")
        ->required();
    to.add_option("--data", args_.inputs, "Samples: .npy or .npz files, or folders of them")
        ->type_name("PATH");
    add_setting(to, "batch-size", "N", "Cut the samples into batches of this size");
    add_setting(to, "method", "NAME", "percentile (the default), minmax or entropy");
    add_setting(to, "percentile", "PERCENT",
                "Of the magnitudes, not to be clipped (default: 99.999)");
    add_setting(to, "max-error", "ERROR",
                "Leave the worst layers in fp32, until the error is this");
    add_setting(to, "keep-worst", "N", "Leave this many of the worst layers in fp32");
    add_setting(to, "keep-fp32", "NODES", "Leave these layers in fp32: a,b or '/stem/*'");
    add_switch(to, "sensitivity", "Report each layer's error, even if no choice depends on it");
    add_setting(to, "trial-samples", "N", "How many samples to rank the layers on (default: 16)");
    add_setting(to, "read-table", "FILE", "Take the scales from a TensorRT calibration table");
    add_setting(to, "write-table", "FILE", "Write the scales to such a table");
    add_importing(to);
    add_threads(to);
    add_json(to);
  }

  void add_passes(CLI::App& to) {
    const auto add_names = [&](const std::string& flag, auto& names, const std::string& help) {
      return to.add_option(flag, names, help)
          ->type_name("A,B")
          ->delimiter(',')
          ->allow_extra_args(false);
    };
    const auto list = [] {
      std::fputs(capi::ir::describe_pipeline().c_str(), stdout);
      throw CLI::Success();
    };
    to.add_flag_callback("--list", list, "List the stages and their passes")->trigger_on_parse();
    CLI::Option* passes = add_names("--passes", args_.passes.only, "Run only these, in this order");
    add_names("--skip", args_.passes.skipped, "Leave these passes out");
    to.add_option("--stop-after", args_.passes.stop_after,
                  "import, simplify, fuse, schedule (the default), or a pass")
        ->type_name("STAGE")
        ->excludes(passes);
    to.add_flag("--time", args_.times_passes, "Write each pass's time to the standard error");
    to.add_option("-o,--output", args_.output, "A .lir file to write")->type_name("FILE");
  }

  Arguments args_;
  int status_ = 0;
  CLI::App app_{"Lissom compiles ONNX models once, and runs them at any shape.", "lissom"};
};

}  // namespace
}  // namespace lissom::cli

int main(int argc, char** argv) {
  try {
    return lissom::cli::Grammar().parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("lissom: error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lissom: error: %s\n", error.what());
  }
  return lissom::cli::kFailure;
}
