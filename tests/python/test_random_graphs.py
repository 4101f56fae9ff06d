"""Random graphs against ONNX Runtime, to meet the mixtures that fusion and layout must get right.

LISSOM_RANDOM_GRAPHS says how many to try.
"""

import os
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest

import lissom

# A size is a tuple of its values in each of three runs.
SYMBOLS = {"n": (1, 2, 3), "a": (1, 7, 18), "b": (5, 1, 9)}
RUNS = 3
MOST_ELEMENTS = 100_000


def fixed(count):
    return (int(count),) * RUNS


def is_fixed(size):
    return size == fixed(size[0])


def each_run(function, *sizes):
    return tuple(map(function, *sizes))


class Value(NamedTuple):
    name: str
    shape: list

    def with_size(self, axis, size):
        return [*self.shape[:axis], size, *self.shape[axis + 1 :]]


class RandomGraph:
    """Each step_ method adds operators that use x, or returns None if x does not suit them."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        channels = self.pick(3, 8, 16, 20)
        self.axes = self.pick(["n", channels, "a", "b"], ["n", "a", channels], ["a", "b", channels])
        self.values = [Value("x", [SYMBOLS.get(axis) or fixed(axis) for axis in self.axes])]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.values) < 12:
            before = len(self.nodes)
            y = self.pick(*steps)(self.pick(*self.values[-2:], self.pick(*self.values)))
            if y and 2 <= len(y.shape) <= 5 and np.prod(y.shape, axis=0).max() < MOST_ELEMENTS:
                self.values.append(y)
            else:
                del self.nodes[before:]

    def model(self):
        used = {name for node in self.nodes if node.op_type != "Shape" for name in node.input}
        graph = onnx.helper.make_graph(
            self.nodes,
            "random",
            [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.axes)],
            [
                onnx.ValueInfoProto(name=value.name)
                for value in self.values[1:]
                if value.name not in used or self.rng.random() < 0.1
            ],
            [weight for weight in self.weights if weight.name in used],
        )
        opset = onnx.helper.make_opsetid("", 20)
        return onnx.helper.make_model(graph, opset_imports=[opset], ir_version=10)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def axis(self, x):
        return self.pick(*range(len(x.shape)))

    def constant(self, array):
        name = f"w{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(array), name))
        return name

    def weight(self, *shape, fan_in=1):
        return self.constant(np.float32(self.rng.standard_normal(shape) / np.sqrt(fan_in)))

    def add(self, op, inputs, shape=None, **attributes):
        names = [
            v.name if isinstance(v, Value) else v if isinstance(v, str) else self.constant(v)
            for v in inputs
        ]
        self.nodes.append(onnx.helper.make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return Value(self.nodes[-1].output[0], inputs[0].shape if shape is None else shape)

    def reshape(self, x, axis, replaced, sizes, shape):
        front = self.add("Shape", [x], end=axis)
        back = self.add("Shape", [x], start=axis + replaced)
        return self.add("Reshape", [x, self.add("Concat", [front, sizes, back], axis=0)], shape)

    def step_unary(self, x):
        return self.add(self.pick("Relu", "Tanh", "Sigmoid", "Neg", "Gelu", "HardSwish"), [x])

    def step_binary(self, x):
        def fits(z):
            pairs = zip(reversed(x.shape), reversed(z.shape), strict=False)
            return len(z.shape) <= len(x.shape) and all(q in (p, fixed(1)) for p, q in pairs)

        other = self.pick(*[z for z in self.values if fits(z) and z != x] or [x])
        return self.add(
            self.pick("Add", "Sub", "Mul", "Max"), self.pick([x, other], [other, x]), x.shape
        )

    def step_scale(self, x):
        shape = [self.pick(size[0], 1) if is_fixed(size) else 1 for size in x.shape]
        return self.add(self.pick("Add", "Mul"), [x, self.weight(*shape)])

    def step_transpose(self, x):
        perm = self.rng.permutation(len(x.shape)).tolist()
        return self.add("Transpose", [x], [x.shape[axis] for axis in perm], perm=perm)

    def step_merge_axes(self, x):
        axis = self.pick(*range(len(x.shape) - 1))
        shape = list(x.shape)
        shape[axis : axis + 2] = [each_run(lambda p, q: p * q, *shape[axis : axis + 2])]
        return self.reshape(x, axis, 2, [-1], shape)

    def step_split_axis(self, x):
        axis, parts = self.axis(x), self.pick(1, 2, 4)
        if any(count % parts for count in x.shape[axis]):
            return None
        shape = list(x.shape)
        shape[axis : axis + 1] = [fixed(parts), each_run(lambda p: p // parts, shape[axis])]
        return self.reshape(x, axis, 1, [parts, -1], shape)

    def step_slice(self, x):
        axis, far = self.axis(x), 2**62
        start, end, step = self.pick(
            (0, 4, 1), (1, far, 1), (-3, far, 1), (0, far, 2), (-1, -far, -1), (4, -2, 1)
        )
        size = each_run(lambda count: len(range(count)[start:end:step]), x.shape[axis])
        if min(size) == 0:
            return None
        return self.add("Slice", [x, [start], [end], [axis], [step]], x.with_size(axis, size))

    def step_concat(self, x):
        axis = self.axis(x)
        suitable = [
            z
            for z in self.values
            if z.with_size(axis, 0) == x.with_size(axis, 0) and len(z.shape) == len(x.shape)
        ]
        parts = [self.pick(*suitable) for _ in range(self.pick(1, 2))]
        parts.insert(self.pick(0, 1), x)
        size = each_run(lambda *counts: sum(counts), *(part.shape[axis] for part in parts))
        return self.add("Concat", parts, x.with_size(axis, size), axis=axis)

    def step_pad(self, x):
        axis = self.axis(x)
        shape = x.with_size(axis, each_run(lambda count: count + 3, x.shape[axis]))
        return self.add("Pad", [x, [1, 2], "", [axis]], shape, mode=self.pick("constant", "edge"))

    def step_gather(self, x):
        axis = self.axis(x)
        least = min(x.shape[axis])
        indices = self.rng.integers(-least, least, 4)
        return self.add("Gather", [x, indices], x.with_size(axis, fixed(4)), axis=axis)

    def step_reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        shape = [fixed(1) if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.add(self.pick("ReduceMean", "ReduceMax"), [x, axes], shape)

    def step_softmax(self, x):
        return self.add("Softmax", [x], axis=self.pick(-1, self.axis(x)))

    def step_layer_norm(self, x):
        if not is_fixed(x.shape[-1]):
            return None
        return self.add("LayerNormalization", [x, self.weight(x.shape[-1][0])], epsilon=0.1)

    def step_matmul(self, x):
        if not is_fixed(x.shape[-1]):
            return None
        depth, width = x.shape[-1][0], self.pick(1, 8, 19, 32)
        weight = self.weight(depth, width, fan_in=depth)
        return self.add("MatMul", [x, weight], [*x.shape[:-1], fixed(width)])

    def step_attention(self, x):
        if max(x.shape[-2]) > 100:
            return None
        *batch, rows, columns = range(len(x.shape))
        keys = self.pick(*[z for z in self.values if z.shape == x.shape])
        keys = self.add("Transpose", [self.add("Tanh", [keys])], perm=[*batch, columns, rows])
        scores = self.add("Mul", [self.add("MatMul", [x, keys]), np.float32(0.25)])
        return self.add("MatMul", [self.add("Softmax", [scores]), x])

    def window(self, x, channels):
        size, stride = self.pick(1, 3, 3), self.pick(1, 1, 2)
        image = [each_run(lambda count: (count - 1) // stride + 1, s) for s in x.shape[2:]]
        attributes = {
            "kernel_shape": [size, size],
            "pads": [size // 2] * 4,
            "strides": [stride] * 2,
        }
        return [x.shape[0], channels, *image], attributes

    def step_conv(self, x):
        if len(x.shape) != 4 or not is_fixed(x.shape[1]):
            return None
        channels = x.shape[1][0]
        groups, filters = self.pick((1, 5), (1, 16), (1, 32), (channels, channels))
        shape, attributes = self.window(x, fixed(filters))
        each = [channels // groups, *attributes["kernel_shape"]]
        weights = [self.weight(filters, *each, fan_in=np.prod(each)), self.weight(filters)]
        return self.add("Conv", [x, *weights], shape, group=groups, **attributes)

    def step_pool(self, x):
        if len(x.shape) != 4:
            return None
        shape, attributes = self.window(x, x.shape[1])
        return self.add(self.pick("MaxPool", "AveragePool"), [x], shape, **attributes)

    def step_resize(self, x):
        if len(x.shape) != 4:
            return None
        shape = x.shape[:2] + [each_run(lambda count: 2 * count, size) for size in x.shape[2:]]
        scales = np.float32([1, 1, 2, 2])
        return self.add("Resize", [x, "", scales], shape, mode=self.pick("nearest", "linear"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("LISSOM_RANDOM_GRAPHS", "60"))))
def test_random_graph(seed, device):
    precision, tolerance = ("fp16", 2e-2) if seed % 3 == 2 else ("fp32", 1e-4)
    graph = RandomGraph(seed)
    model = graph.model()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    reference = onnxruntime.InferenceSession(model.SerializeToString(), options)
    print(*map(onnx.printer.to_text, model.graph.node), sep="")  # Shown if the test fails.
    compiled = lissom.compile(model.SerializeToString(), device=device, precision=precision)
    for shape in zip(*graph.values[0].shape, strict=True):
        feed = {"x": graph.rng.standard_normal(shape, np.float32)}
        outputs = compiled.run(feed)
        for value, expected in zip(model.graph.output, reference.run(None, feed), strict=True):
            np.testing.assert_allclose(
                outputs[value.name],
                expected,
                atol=tolerance * max(1, np.abs(expected).max()),
                strict=True,
                err_msg=f"{value.name} at {shape}",
            )
