"""Small decoders with seeded weights, in each of the forms that exporters write."""

import numpy as np
import onnx

from oracle import reference_session

LAYERS, HEADS, GROUPS, DEPTH, WIDTH, HIDDEN, WORDS, PLACES = 2, 4, 2, 64, 96, 64, 53, 300
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]

TOKENS = "int64[batch, tokens] input_ids"
MASK = "int64[batch, total] attention_mask"
POSITIONS = "int64[batch, tokens] position_ids"

PLAIN_START = """
    last_axis = Constant<value_ints = [-1]>()
    tokens = Shape<start = 1>(input_ids)
    keys = Shape<start = 1>(attention_mask)
    count = Squeeze(keys)
    key_places = Range(zero, count, one)
    first = Sub(keys, tokens)
    own_places = Slice(key_places, first, keys)
    column = Unsqueeze(own_places, last_axis)
    is_earlier = LessOrEqual(key_places, column)
    is_token = Cast<to = 9>(attention_mask)
    token_row = Unsqueeze(is_token, axes_1_2)
    is_seen = And(is_earlier, token_row)
    bias = Where(is_seen, nothing, hidden)
    places = Cast<to = 1>(position_ids)
    place_row = Unsqueeze(places, axis_1)
    products = MatMul(frequencies, place_row)
    half = Transpose<perm = [0, 2, 1]>(products)
    angles = Concat<axis = -1>(half, half)
    cos_rows = Cos(angles)
    sin_rows = Sin(angles)
    cos = Unsqueeze(cos_rows, axis_1)
    sin = Unsqueeze(sin_rows, axis_1)
"""


def split(x):
    return f"{x}_rows = Reshape({x}, to_heads)\n{x}_h = Transpose<perm = [0, 2, 1, 3]>({x}_rows)\n"


def rotate(x):
    return f"""
        {x}_low, {x}_high = Split<axis = -1, num_outputs = 2>({x}_h)
        {x}_minus = Neg({x}_high)
        {x}_turned = Concat<axis = -1>({x}_minus, {x}_low)
        {x}_c = Mul({x}_h, cos)
        {x}_s = Mul({x}_turned, sin)
        {x}_r = Add({x}_c, {x}_s)
    """


def repeat(x, cache):
    return f"""
        {x}_one = Unsqueeze("{cache}", axis_2)
        {x}_many = Expand({x}_one, repeats)
        {x}_all = Reshape({x}_many, to_all_heads)
    """


def plain_attention(n):
    """As transformers spells it."""
    return f"""
        {split(f"q{n}")} {split(f"k{n}")} {split(f"v{n}")} {rotate(f"q{n}")} {rotate(f"k{n}")}
        "present.{n}.key" = Concat<axis = 2>("past_key_values.{n}.key", k{n}_r)
        "present.{n}.value" = Concat<axis = 2>("past_key_values.{n}.value", v{n}_h)
        {repeat(f"k{n}", f"present.{n}.key")} {repeat(f"v{n}", f"present.{n}.value")}
        k{n}_t = Transpose<perm = [0, 1, 3, 2]>(k{n}_all)
        k{n}_scaled = Mul(k{n}_t, scale)
        dots{n} = MatMul(q{n}_r, k{n}_scaled)
        scores{n} = Add(dots{n}, bias)
        weights{n} = Softmax(scores{n})
        mixed{n} = MatMul(weights{n}, v{n}_all)
        rows{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
        attended{n} = Reshape(rows{n}, to_rows)
    """


STANDARD_START = """
    is_token = Cast<to = 9>(attention_mask)
    token_row = Unsqueeze(is_token, axes_1_2)
    tokens = Shape<start = 1>(input_ids)
    column = Concat<axis = 0>(tokens, axis_1)
    is_seen = Expand(token_row, column)
"""


def standard_attention(n):
    return f"""
        q{n}_r = RotaryEmbedding<num_heads = {HEADS}>(q{n}, cosines, sines, position_ids)
        k{n}_r = RotaryEmbedding<num_heads = {GROUPS}>(k{n}, cosines, sines, position_ids)
        attended{n}, "present.{n}.key", "present.{n}.value" =
            Attention<is_causal = 1, q_num_heads = {HEADS}, kv_num_heads = {GROUPS}>(
                q{n}_r, k{n}_r, v{n}, is_seen,
                "past_key_values.{n}.key", "past_key_values.{n}.value")
    """


MICROSOFT_START = """
    counts = ReduceSum<keepdims = 0>(attention_mask, axis_1)
    last = Sub(counts, one)
    last_places = Cast<to = 6>(last)
    sizes = Shape(attention_mask)
    count = Gather(sizes, one)
    longest = Cast<to = 6>(count)
"""


def microsoft_attention(n):
    """One layer has its queries, keys and values in one tensor."""
    operands = f"q{n}, k{n}, v{n}" if n == 0 else f'packed{n}, "", ""'
    return f"""
        packed{n} = MatMul(normed{n}, wqkv{n})
        attended{n}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {GROUPS}, do_rotary = 1>(
                {operands}, "past_key_values.{n}.key", "past_key_values.{n}.value",
                last_places, longest, cosines, sines)
    """


def rotary_attention(n):
    """Its rotation is a node of its own, and pairs neighbours."""
    rotary = "com.microsoft.RotaryEmbedding<interleaved = 1>"
    return f"""
        q{n}_r = {rotary}(q{n}, position_ids, cosines, sines)
        k{n}_r = {rotary}(k{n}, position_ids, cosines, sines)
        attended{n}, "present.{n}.key", "present.{n}.value" = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {GROUPS}>(
                q{n}_r, k{n}_r, v{n}, "past_key_values.{n}.key", "past_key_values.{n}.value",
                last_places, longest)
    """


FORMS = {
    "plain": ([TOKENS, MASK, POSITIONS], PLAIN_START, plain_attention),
    "standard": ([TOKENS, MASK, POSITIONS], STANDARD_START, standard_attention),
    "microsoft": ([TOKENS, MASK], MICROSOFT_START, microsoft_attention),
    "rotary": ([TOKENS, MASK, POSITIONS], MICROSOFT_START, rotary_attention),
}


def layer(n, attention):
    return f"""
        normed{n} = RMSNormalization(x{n}, gain)
        q{n} = MatMul(normed{n}, wq{n})
        k{n} = MatMul(normed{n}, wk{n})
        v{n} = MatMul(normed{n}, wv{n})
        {attention(n)}
        out{n} = MatMul(attended{n}, wo{n})
        middle{n} = Add(x{n}, out{n})
        again{n} = RMSNormalization(middle{n}, gain)
        gate{n} = MatMul(again{n}, wg{n})
        up{n} = MatMul(again{n}, wu{n})
        share{n} = Sigmoid(gate{n})
        opened{n} = Mul(gate{n}, share{n})
        gated{n} = Mul(opened{n}, up{n})
        down{n} = MatMul(gated{n}, wd{n})
        x{n + 1} = Add(middle{n}, down{n})
    """


def weights():
    rng = np.random.default_rng(0)
    shapes = {
        "q": (WIDTH, HEADS * DEPTH),
        "k": (WIDTH, GROUPS * DEPTH),
        "o": (HEADS * DEPTH, WIDTH),
    }
    shapes |= {"v": shapes["k"], "g": (WIDTH, HIDDEN), "u": (WIDTH, HIDDEN), "d": (HIDDEN, WIDTH)}
    named = {f"w{kind}{n}": shape for kind, shape in shapes.items() for n in range(LAYERS)}
    named |= {"head": (WIDTH, WORDS), "embeddings": (WORDS, WIDTH)}
    frequencies = 100.0 ** -np.linspace(0, 1, DEPTH // 2)
    angles = np.arange(PLACES)[:, None] * frequencies
    reals = {name: rng.normal(size=shape) / shape[0] ** 0.5 for name, shape in named.items()}
    reals |= {"cosines": np.cos(angles), "sines": np.sin(angles), "gain": rng.uniform(1, 2, WIDTH)}
    reals |= {"scale": DEPTH**-0.5, "nothing": 0, "hidden": -1e30}
    reals |= {"frequencies": frequencies[None, :, None]}
    reals |= {f"wqkv{n}": np.hstack([reals[f"w{x}{n}"] for x in "qkv"]) for n in range(LAYERS)}
    integers = {"zero": 0, "one": 1, "axis_1": [1], "axis_2": [2], "axes_1_2": [1, 2]}
    integers |= {"to_heads": [0, 0, -1, DEPTH], "to_all_heads": [0, HEADS, -1, DEPTH]}
    integers |= {"to_rows": [0, 0, HEADS * DEPTH], "repeats": [1, 1, HEADS // GROUPS, 1, 1]}
    return {name: np.float32(value) for name, value in reals.items()} | {
        name: np.int64(value) for name, value in integers.items()
    }


def assemble(inputs, outputs, body):
    header = '<ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} decoder ({', '.join(inputs)}) => () {{ {body} }}")
    for name in outputs:
        model.graph.output.add(name=name)
    for name, array in weights().items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def past(name, rows="past"):
    return f'float[batch, {GROUPS}, {rows}, {DEPTH}] "past_key_values.{name}"'


def decoder(form):
    inputs, start, attention = FORMS[form]
    body = f"""
        {start}
        x0 = Gather(embeddings, input_ids)
        {"".join(layer(n, attention) for n in range(LAYERS))}
        final = RMSNormalization(x{LAYERS}, gain)
        logits = MatMul(final, head)
    """
    outputs = ["logits", *(f"present.{name}" for name in CACHES)]
    return assemble([*inputs, *map(past, CACHES)], outputs, body)


def merged_decoder():
    """The plain form under an If, whose other branch has no past."""
    model = decoder("plain")
    graph = model.graph
    later, first = (onnx.helper.make_graph(graph.node, name, [], graph.output) for name in "ab")
    for node in first.node:
        if node.input and node.input[0].startswith("past_key_values"):
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[1:], node.output))
    outputs = [output.name for output in graph.output]
    del graph.node[:]
    graph.node.append(
        onnx.helper.make_node(
            "If", ["use_cache_branch"], outputs, then_branch=later, else_branch=first
        )
    )
    graph.input.append(onnx.helper.make_tensor_value_info("use_cache_branch", 9, [1]))
    return model


CROSSING_CACHES = ["0.decoder.key", "0.decoder.value", "0.encoder.key", "0.encoder.value"]


def merged_encoder_decoder():
    """One layer, as optimum merges it: the branch with a past gives empty cross caches."""
    attention = f"Attention<q_num_heads = {HEADS}, kv_num_heads = {GROUPS}"

    def branch(b, own_past, cross, cross_outputs):
        return f"""branch_{b} () => (logits_{b}, key_{b}, value_{b}, {cross_outputs}) {{
            x_{b} = Gather(embeddings, input_ids)
            q_{b} = MatMul(x_{b}, wq0)
            k_{b} = MatMul(x_{b}, wk0)
            v_{b} = MatMul(x_{b}, wv0)
            own_{b}, key_{b}, value_{b} = {attention}, is_causal = 1>(q_{b}, k_{b}, v_{b}{own_past})
            {split(f"own_{b}")}
            {cross}
            rows_{b} = Transpose<perm = [0, 2, 1, 3]>(seen_{b})
            joined_{b} = Reshape(rows_{b}, to_rows)
            out_{b} = MatMul(joined_{b}, wo0)
            logits_{b} = MatMul(out_{b}, head)
        }}"""

    names = [f'"past_key_values.{name}"' for name in CROSSING_CACHES]
    empty = f"Constant<value = float[0, {GROUPS}, 1, {DEPTH}] {{}}>()"
    later = f"seen_a = Attention(own_a_h, {names[2]}, {names[3]})\nno_k = {empty}\nno_v = {empty}"
    first = f"""
        ck = MatMul(encoder_hidden_states, wk1)
        cv = MatMul(encoder_hidden_states, wv1)
        {split("ck")} {split("cv")}
        seen_b = Attention(own_b_h, ck_h, cv_h)
    """
    outputs = ["logits", *(f"present.{name}" for name in CROSSING_CACHES)]
    body = f"""{", ".join(f'"{name}"' for name in outputs)} = If<
        then_branch = {branch("a", f', "", {names[0]}, {names[1]}', later, "no_k, no_v")},
        else_branch = {branch("b", "", first, "ck_h, cv_h")}>(use_cache_branch)"""
    inputs = [TOKENS, f"float[batch, frames, {WIDTH}] encoder_hidden_states"]
    inputs += [past(name, "frames" if "encoder" in name else "past") for name in CROSSING_CACHES]
    return assemble([*inputs, "bool[1] use_cache_branch"], outputs, body)


def feed_for(form, ids, mask):
    """For the last tokens of the mask."""
    feed = {"input_ids": ids, "attention_mask": mask}
    if form != "microsoft":
        feed["position_ids"] = np.maximum(mask.cumsum(1) - 1, 0)[:, mask.shape[1] - ids.shape[1] :]
    return feed


def empty_caches(batch, names=CACHES):
    empty = np.zeros((batch, GROUPS, 0, DEPTH), np.float32)
    return {f"past_key_values.{name}": empty for name in names}


class Reference:
    """ONNX Runtime's logits for whole rows of tokens, with no cache and no padding."""

    def __init__(self, form):
        self.form = form
        self.session = reference_session(decoder(form))

    def __call__(self, ids):
        feed = feed_for(self.form, ids, np.ones_like(ids)) | empty_caches(len(ids))
        return self.session.run(["logits"], feed)[0]
