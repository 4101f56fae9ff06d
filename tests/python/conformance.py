"""Runs the onnx package's own test cases, as they are or with symbolic sizes."""

import re
import warnings
from types import SimpleNamespace

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import lissom

# Inputs whose length is a rank, by the names that the cases give them.
SHAPES_AND_AXES = re.compile("shape|axes|pads|starts|ends|steps|repeats|split|sizes?$")


# They decode images, or expect NumPy's own random draws.
LEFT_OUT = re.compile("test_(image_decoder|bernoulli|training_dropout(?!_zero_ratio))")


def load(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        return load_model_tests(kind=kind)


def is_standard(case):
    domains = {node.domain for node in case.model.graph.node}
    return domains <= {"", "ai.onnx"} and not LEFT_OUT.match(case.name)


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(item) for item in value]
    return None if value is None else np.asarray(value)


def with_symbolic_sizes(model):
    """Each size gets a name of its own, so that not even two equal ones are known to be."""
    model = onnx.load_from_string(model.SerializeToString())
    makes_a_shape = [node.op_type for node in model.graph.node] == ["ConstantOfShape"]
    for number, value in enumerate(model.graph.input):
        tensor = value.type.tensor_type
        is_list = tensor.elem_type == onnx.TensorProto.INT64 and len(tensor.shape.dim) == 1
        if is_list and (makes_a_shape or SHAPES_AND_AXES.search(value.name)):
            continue
        for axis, size in enumerate(tensor.shape.dim):
            size.dim_param = f"s{number}_{axis}"
    return model


def assert_similar(actual, expected, case):
    if isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_similar(*pair, case)
    elif expected is None:
        assert actual is None
    else:
        assert actual.shape == expected.shape
        Runner.assert_similar_outputs([expected], [actual], rtol=case.rtol, atol=case.atol)


def required_inputs(model):
    initialized = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in initialized]


def check(case, device, symbolic=False, **options):
    model = with_symbolic_sizes(case.model) if symbolic else case.model
    compiled = lissom.compile(model.SerializeToString(), device=device, **options)
    names = [value.name for value in required_inputs(model)]
    for inputs, expected in case.data_sets:
        outputs = compiled.run(dict(zip(names, map(as_value, inputs), strict=True)))
        actual = [outputs[value.name] for value in model.graph.output]
        assert_similar(actual, as_value(list(expected)), case)


def read_value(path, declared):
    if declared.type.HasField("sequence_type"):
        return onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return as_value(onnx.load_tensor(path))


def from_folder(folder, rtol=1e-3, atol=1e-7):
    """A case that is stored as model.onnx beside folders of inputs and outputs."""
    model = onnx.load(folder / "model.onnx")
    ports = {"input": required_inputs(model), "output": model.graph.output}
    data_sets = [
        [
            [read_value(data / f"{role}_{i}.pb", port) for i, port in enumerate(values)]
            for role, values in ports.items()
        ]
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return SimpleNamespace(model=model, data_sets=data_sets, rtol=rtol, atol=atol)
