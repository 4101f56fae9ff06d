"""Makes random graphs, to meet the mixtures that fusion, layout and control flow must get right."""

from typing import NamedTuple

import numpy as np
import onnx

from graphs import type_number

# A size is a tuple of its values in each of four runs. In half of the graphs one is 0 in the last.
SYMBOLS = {"n": (1, 2, 3, 2), "a": (1, 7, 18, 3), "b": (5, 1, 9, 17)}
RUNS = 4
# The elements of a second input, which decide branches, counts and bounds.
NUMBERS = [(0, 1, 3, 2), (2, 0, 1, 1), (1, 3, 2, 4)]
DEEPEST_REGION = 2
MOST_ELEMENTS = 100_000


def fixed(count):
    return (int(count),) * RUNS


def is_fixed(size):
    return size == fixed(size[0])


def each_run(function, *sizes):
    return tuple(map(function, *sizes))


def declared(name, dtype, shape):
    return onnx.helper.make_tensor_value_info(name, type_number(dtype), shape)


class Value(NamedTuple):
    name: str
    shape: list

    def with_size(self, axis, size):
        return [*self.shape[:axis], size, *self.shape[axis + 1 :]]

    def may_be_empty(self, axes=None):
        return any(0 in self.shape[axis] for axis in axes or range(len(self.shape)))


def is_image(x):
    return len(x.shape) == 4 and not x.may_be_empty([1, 2, 3])


class RandomGraph:
    """Each step_ method adds operators that use x, or returns None if x does not suit them."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.weights, self.made, self.depth = [], [], 0, 0
        channels = self.pick(3, 8, 16, 20)
        self.axes = self.pick(["n", channels, "a", "b"], ["n", "a", channels], ["a", "b", channels])
        empty = self.pick("", "", "", "n", "n", "a")
        symbols = {n: (*size[:-1], 0) if n == empty else size for n, size in SYMBOLS.items()}
        self.values = [Value("x", [symbols.get(axis) or fixed(axis) for axis in self.axes])]
        self.steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.values) < 12:
            self.grow(self.pick(*self.values[-2:], self.pick(*self.values)))

    def grow(self, x, suits=lambda y: True):
        """Tries one step, and gives its result, or x if it did not suit."""
        before = len(self.nodes)
        y = self.pick(*self.steps)(x)
        fits = y and 2 <= len(y.shape) <= 5 and np.prod(y.shape, axis=0).max() < MOST_ELEMENTS
        if not (fits and suits(y)):
            del self.nodes[before:]
            return x
        self.values.append(y)
        return y

    def model(self):
        used = {name for node in self.nodes if node.op_type != "Shape" for name in node.input}
        graph = onnx.helper.make_graph(
            self.nodes,
            "random",
            [declared("x", np.float32, self.axes), declared("numbers", np.int64, [len(NUMBERS)])],
            [
                onnx.ValueInfoProto(name=value.name)
                for value in self.values[1:]
                if value.name not in used or self.rng.random() < 0.1
            ],
            self.weights,
        )
        opset = onnx.helper.make_opsetid("", 20)
        return onnx.helper.make_model(graph, opset_imports=[opset], ir_version=10)

    def feeds(self):
        for run, shape in enumerate(zip(*self.values[0].shape, strict=True)):
            numbers = np.array([number[run] for number in NUMBERS])
            yield {"x": self.rng.standard_normal(shape, np.float32), "numbers": numbers}

    def name(self):
        self.made += 1
        return f"v{self.made}"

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
        self.nodes.append(onnx.helper.make_node(op, names, [self.name()], **attributes))
        return Value(self.nodes[-1].output[0], inputs[0].shape if shape is None else shape)

    def reshape(self, x, axis, replaced, sizes, shape):
        front = self.add("Shape", [x], end=axis)
        back = self.add("Shape", [x], start=axis + replaced)
        sizes = self.add("Concat", [front, *sizes, back], axis=0)
        return self.add("Reshape", [x, sizes], shape, allowzero=int(x.may_be_empty()))

    def size(self, x, axis):
        return self.add("Shape", [x], start=axis, end=axis + 1)

    def number(self, x):
        """A small integer as a vector of one element, and its value in each run."""
        if self.pick(True, False):
            which = self.pick(*range(len(NUMBERS)))
            return self.add("Gather", ["numbers", [which]], []), NUMBERS[which]
        axis = self.axis(x)
        return self.add("Mod", [self.size(x, axis), [4]]), tuple(n % 4 for n in x.shape[axis])

    def region(self, x, suits):
        """The nodes of a few steps from x, and their result."""
        outer_nodes, outer_values = self.nodes, self.values
        self.nodes, self.values, self.depth = [], [*outer_values, x], self.depth + 1
        for _ in range(3):
            x = self.grow(x, suits)
        x = self.add("Tanh", [x])
        nodes = self.nodes
        self.nodes, self.values, self.depth = outer_nodes, outer_values, self.depth - 1
        return nodes, x

    def step_if(self, x):
        if self.depth == DEEPEST_REGION:
            return None
        number, values = self.number(x)
        branches, shapes = {}, []
        for name in ["then_branch", "else_branch"]:
            nodes, y = self.region(x, lambda y: len(y.shape) == len(x.shape))
            output = declared(y.name, np.float32, [None] * len(y.shape))
            branches[name] = onnx.helper.make_graph(nodes, name, [], [output])
            shapes.append(y.shape)
        shape = [
            each_run(lambda value, p, q: p if value < 2 else q, values, *sizes)
            for sizes in zip(*shapes, strict=True)
        ]
        return self.add("If", [self.add("Less", [number, [2]])], shape, **branches)

    def step_loop(self, x):
        if self.depth == DEEPEST_REGION:
            return None
        count, counts = self.number(x)
        state = Value(self.name(), x.shape)
        nodes, y = self.region(state, lambda y: y.shape == x.shape)
        axis, shape = self.axis(x), x.shape
        inputs = [declared(self.name(), np.int64, []), declared(self.name(), bool, [])]
        inputs.append(declared(state.name, np.float32, [None] * len(shape)))
        go_on, collected = self.name(), self.name()
        nodes.append(onnx.helper.make_node("Identity", [inputs[1].name], [go_on]))
        nodes.append(onnx.helper.make_node("Softmax", [y.name], [collected], axis=axis))
        outputs = [declared(go_on, bool, [])]
        outputs += [declared(n, np.float32, [None] * len(shape)) for n in [y.name, collected]]
        body = onnx.helper.make_graph(nodes, "body", inputs, outputs)
        last = self.add("Loop", [self.add("Squeeze", [count]), np.array(True), x], shape, body=body)
        stacked = Value(self.name(), [counts, *shape])
        self.nodes[-1].output.append(stacked.name)
        # What no iteration has made has no particular shape.
        return last if 0 in counts else self.pick(last, stacked)

    def step_slice_by_number(self, x):
        axis, (end, ends) = self.axis(x), self.number(x)
        shape = x.with_size(axis, each_run(min, ends, x.shape[axis]))
        return self.add("Slice", [x, [0], end, [axis]], shape)

    def step_running_sum(self, x):
        forms = {"exclusive": self.pick(0, 1), "reverse": self.pick(0, 1)}
        sums = self.add("CumSum", [self.add("Mul", [x, np.float32(0.25)]), self.axis(x)], **forms)
        return self.add("Tanh", [sums])

    def step_top(self, x):
        axis = self.axis(x)
        if x.may_be_empty():
            return None
        count = min(*x.shape[axis], 3)
        y = self.add("TopK", [x, [count]], x.with_size(axis, fixed(count)), axis=axis)
        self.nodes[-1].output.append(self.name())
        return y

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
        both = self.add("Mul", [self.size(x, axis), self.size(x, axis + 1)])
        return self.reshape(x, axis, 2, [both if x.may_be_empty() else [-1]], shape)

    def step_split_axis(self, x):
        axis, parts = self.axis(x), self.pick(1, 2, 4)
        if any(count % parts for count in x.shape[axis]):
            return None
        shape = list(x.shape)
        shape[axis : axis + 1] = [fixed(parts), each_run(lambda p: p // parts, shape[axis])]
        rest = self.add("Div", [self.size(x, axis), [parts]])
        return self.reshape(x, axis, 1, [[parts], rest if x.may_be_empty() else [-1]], shape)

    def step_slice(self, x):
        axis, far = self.axis(x), 2**62
        start, end, step = self.pick(
            (0, 4, 1), (1, far, 1), (-3, far, 1), (0, far, 2), (-1, -far, -1), (4, -2, 1)
        )
        size = each_run(lambda count: len(range(count)[start:end:step]), x.shape[axis])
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
        mode = "constant" if x.may_be_empty() else self.pick("constant", "edge")
        return self.add("Pad", [x, [1, 2], "", [axis]], shape, mode=mode)

    def step_gather(self, x):
        axis = self.axis(x)
        least = min(x.shape[axis])
        if least == 0:
            return None
        indices = self.rng.integers(-least, least, 4)
        return self.add("Gather", [x, indices], x.with_size(axis, fixed(4)), axis=axis)

    def step_reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        shape = [fixed(1) if axis in axes else size for axis, size in enumerate(x.shape)]
        if x.may_be_empty(axes):
            return self.add("Tanh", [self.add("ReduceSum", [x, axes], shape)])
        return self.add(self.pick("ReduceMean", "ReduceMax"), [x, axes], shape)

    def step_softmax(self, x):
        return self.add("Softmax", [x], axis=self.pick(-1, self.axis(x)))

    def step_layer_norm(self, x):
        if not is_fixed(x.shape[-1]) or x.may_be_empty([-1]):
            return None
        return self.add("LayerNormalization", [x, self.weight(x.shape[-1][0])], epsilon=0.1)

    def step_matmul(self, x):
        if not is_fixed(x.shape[-1]) or x.may_be_empty([-1]):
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
        if not is_image(x) or not is_fixed(x.shape[1]):
            return None
        channels = x.shape[1][0]
        groups, filters = self.pick((1, 5), (1, 16), (1, 32), (channels, channels))
        shape, attributes = self.window(x, fixed(filters))
        each = [channels // groups, *attributes["kernel_shape"]]
        weights = [self.weight(filters, *each, fan_in=np.prod(each)), self.weight(filters)]
        return self.add("Conv", [x, *weights], shape, group=groups, **attributes)

    def step_pool(self, x):
        if not is_image(x):
            return None
        shape, attributes = self.window(x, x.shape[1])
        return self.add(self.pick("MaxPool", "AveragePool"), [x], shape, **attributes)

    def step_resize(self, x):
        if not is_image(x):
            return None
        shape = x.shape[:2] + [each_run(lambda count: 2 * count, size) for size in x.shape[2:]]
        scales = np.float32([1, 1, 2, 2])
        return self.add("Resize", [x, "", scales], shape, mode=self.pick("nearest", "linear"))
