"""Builds engines with the real TensorRT-RTX, which needs no GPU for that.

It is a program of its own, since a process can hold only one TensorRT. The standard input lists
pairs of an ONNX file and its region, as `lissom inspect --json` describes that. The standard output
lists each engine's size, or else the errors.
"""

import json
import sys

import tensorrt_rtx_libs  # noqa: F401  Importing it loads the libraries.

# isort: split
import tensorrt_rtx_bindings as trt


class Errors(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.lines = []

    def log(self, severity, message):
        if severity in (self.Severity.ERROR, self.Severity.INTERNAL_ERROR):
            self.lines.append(message)


def build(builder, errors, path, region):
    errors.lines.clear()
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, errors)
    if not parser.parse_from_file(path):
        return [str(parser.get_error(i)) for i in range(parser.num_errors)]
    inputs = (network.get_input(i) for i in range(network.num_inputs))
    on_host = [tensor.name for tensor in inputs if tensor.is_shape_tensor]
    if on_host != region["sizes"]:
        return [f"the shape tensors are {on_host}"]
    config = builder.create_builder_config()
    for bounds in region["profiles"]:
        profile = builder.create_optimization_profile()
        for name, of in bounds.items():
            setter = profile.set_shape_input if name in on_host else profile.set_shape
            setter(name, of["min"], of["opt"], of["max"])
        config.add_optimization_profile(profile)
    engine = builder.build_serialized_network(network, config)
    return engine.nbytes if engine else list(errors.lines)


if __name__ == "__main__":
    logger = Errors()
    held = trt.Builder(logger)
    print(json.dumps([build(held, logger, *job) for job in json.load(sys.stdin)]))
