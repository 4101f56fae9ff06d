"""Random ONNX graphs with symbolic sizes, rich in what fusion and layout have to get right."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SYMBOLS = ("n", "h", "w")


class RandomGraph:
    """Grows a graph from one input. A shape is a tuple of numbers and symbols' names."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.weights = []
        self.input_shape = ("n", self.pick([3, 8, 16, 20]), "h", self.pick(["w", "w", 8, 5]))
        self.values = [("x", self.input_shape)]
        self.unused = set()
        steps = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("add_")]
        while len(self.values) < 12:
            recent = self.values[-2:] if self.random.random() < 0.8 else self.values
            if value := self.pick(steps)(*self.pick(recent)):
                self.values.append(value)
                self.unused.add(value[0])

    def model(self):
        names = sorted(self.unused | {self.pick(self.values[1:])[0]})
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, self.input_shape)]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        graph = helper.make_graph(self.nodes, "random", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()

    def feed(self, sizes):
        shape = [dict(zip(SYMBOLS, sizes, strict=True)).get(d, d) for d in self.input_shape]
        return {"x": self.random.standard_normal(shape, dtype=np.float32)}

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def node(self, operator, *operands, **attributes):
        name = f"v{len(self.nodes)}"
        self.unused -= set(operands)
        self.nodes.append(helper.make_node(operator, operands, [name], name, **attributes))
        return name

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, shape, terms=1):
        return self.constant((self.random.standard_normal(shape) / terms**0.5).astype(np.float32))

    def fixed_axis(self, shape):
        axes = [axis for axis, size in enumerate(shape) if isinstance(size, int) and size > 1]
        return self.pick(axes) if axes else None

    def add_activation(self, x, shape):
        if self.random.random() < 0.3:
            return self.node("Mul", x, self.node("Sigmoid", x)), shape
        return self.node(self.pick(["Relu", "Tanh", "Erf", "Abs"]), x), shape

    def add_bias(self, x, shape):
        sizes = [d if isinstance(d, int) and self.random.random() < 0.7 else 1 for d in shape]
        return self.node(self.pick(["Add", "Mul"]), x, self.weight(sizes)), shape

    def add_residual(self, x, shape):
        others = [name for name, other in self.values if other == shape and name != x]
        return others and (self.node(self.pick(["Add", "Sub", "Max"]), self.pick(others), x), shape)

    def add_transpose(self, x, shape):
        perm = self.random.permutation(len(shape)).tolist()
        return self.node("Transpose", x, perm=perm), tuple(shape[axis] for axis in perm)

    def add_split_axis(self, x, shape):
        axis = self.fixed_axis(shape)
        if axis is None or shape[axis] % 2 or len(shape) > 4:
            return None
        if not all(isinstance(d, int) for d in shape[axis + 2 :]):
            return None
        after = [d if isinstance(d, int) else -1 for d in shape[axis + 1 :]]
        parts = [2, shape[axis] // 2]
        target = self.constant([0] * axis + parts + after)
        return self.node("Reshape", x, target), (*shape[:axis], *parts, *shape[axis + 1 :])

    def add_merge_axes(self, x, shape):
        if len(shape) < 3:
            return None
        a, b = shape[-2:]
        merged = a * b if isinstance(a, int) and isinstance(b, int) else f"({a}*{b})"
        target = self.constant([0] * (len(shape) - 2) + [-1])
        return self.node("Reshape", x, target), (*shape[:-2], merged)

    def add_slice(self, x, shape):
        if (axis := self.fixed_axis(shape)) is None:
            return None
        start, step = self.pick([0, 1, shape[axis] // 2]), self.pick([1, 1, 2])
        bounds = [self.constant([value]) for value in (start, shape[axis], axis, step)]
        size = len(range(start, shape[axis], step))
        return self.node("Slice", x, *bounds), replaced(shape, axis, size)

    def add_gather(self, x, shape):
        if (axis := self.fixed_axis(shape)) is None:
            return None
        indices = self.constant(self.random.integers(-shape[axis], shape[axis], 4))
        return self.node("Gather", x, indices, axis=axis), replaced(shape, axis, 4)

    def add_concat(self, x, shape):
        axis = self.pick(range(len(shape)))
        fits = [v for v in self.values if replaced(v[1], axis, 0) == replaced(shape, axis, 0)]
        parts = [(x, shape), *(self.pick(fits) for _ in range(self.pick([1, 2])))]
        sizes = [part[1][axis] for part in parts]
        size = sum(sizes) if all(isinstance(d, int) for d in sizes) else f"sum{sizes}"
        joined = self.node("Concat", *(part[0] for part in parts), axis=axis)
        return joined, replaced(shape, axis, size)

    def add_reduce(self, x, shape):
        axes = sorted({self.pick(range(len(shape))) for _ in range(2)})
        statistic = self.node(self.pick(["ReduceMean", "ReduceMax"]), x, axes=axes)
        if self.random.random() < 0.6:
            return self.node("Sub", x, statistic), shape
        return statistic, tuple(1 if axis in axes else d for axis, d in enumerate(shape))

    def add_softmax(self, x, shape):
        return self.node("Softmax", x, axis=self.pick(range(len(shape)))), shape

    def add_linear(self, x, shape):
        if not isinstance(shape[-1], int):
            return None
        width = self.pick([1, 8, 17, 32])
        weight = self.weight((shape[-1], width), shape[-1])
        return self.node("MatMul", x, weight), (*shape[:-1], width)

    def add_attention(self, x, shape):
        if len(shape) < 3 or not isinstance(shape[-1], int):
            return None
        axes = list(range(len(shape)))
        keys = self.node("Transpose", self.node("Tanh", x), perm=[*axes[:-2], axes[-1], axes[-2]])
        scores = self.node(
            "Div", self.node("MatMul", x, keys), self.constant(np.float32(shape[-1]))
        )
        weights = self.node(self.pick(["Softmax", "Softmax", "Sigmoid"]), scores)
        return self.node("MatMul", weights, x), shape

    def add_convolution(self, x, shape):
        if len(shape) not in (3, 4) or not isinstance(channels := shape[1], int):
            return None
        groups = self.pick([1, 1, channels, 2 - channels % 2])
        filters = channels if groups == channels else self.pick([8, 16, 18])
        size, stride, rank = self.pick([1, 3]), self.pick([1, 1, 2]), len(shape) - 2
        sizes = (filters, channels // groups, *[size] * rank)
        window = {"pads": [size // 2] * 2 * rank, "strides": [stride] * rank}
        y = self.node("Conv", x, self.weight(sizes, np.prod(sizes[1:])), group=groups, **window)
        return y, (shape[0], filters, *(strided(d, stride) for d in shape[2:]))

    add_second_convolution = add_convolution

    def add_pool(self, x, shape):
        if len(shape) != 4:
            return None
        operator = self.pick(["MaxPool", "AveragePool"])
        return self.node(operator, x, kernel_shape=[3, 3], pads=[1] * 4), shape


def replaced(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :]) if axis < len(shape) else None


def strided(size, stride):
    if isinstance(size, int):
        return -(-size // stride)
    return size if stride == 1 else f"({size}/{stride})"
