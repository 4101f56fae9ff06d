"""Runs the manual's examples on small models, and follows its links and quotations.

The examples of language.md, kernels.md, onnxruntime.md and ray.md run with their subjects' tests.
"""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import oracle
import small_decoders
from conftest import HAS_GPU
from opencl import needs_opencl
from test_cli import COMMAND, call

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

CLASSIFIER = oracle.Case(
    "float[n, 3, a, b] images, float[4, 3, 1, 1] w0, float[4, 5] w1",
    """planes = Conv(images, w0)  means = ReduceMean<keepdims=0>(planes, {2, 3})
    head = MatMul(means, w1)  logits = Relu(head)""",
)
ENCODER = oracle.Case(
    "int64[n, a] input_ids, int64[n, a] attention_mask, float[9, 8] w0, float[8, 8] w1",
    """words = Gather(w0, input_ids)  mixed = MatMul(words, w1)  mask = Cast<to=1>(attention_mask)
    column = Unsqueeze(mask, {2})  logits = Mul(mixed, column)""",
)
IMAGES = oracle.normal(1, 3, 224, 224)
IDS = np.arange(8).reshape(2, 4)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    """Those of its sh blocks, and those in its tables that have a model."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    cells = re.findall(r"\| `(lissom \w+ model\.[^`]*)`", PAGES[page].read_text())
    return [line for line in lines if line.startswith("lissom ")] + cells


def lay_out_files(example):
    """What the examples assume, for images or for text. Gives the variables that they assume."""
    is_for_images = "images" in example
    model = oracle.build(CLASSIFIER if is_for_images else ENCODER)
    model.graph.output.add(name="logits")
    model = onnx.shape_inference.infer_shapes(model)
    feed = {"images": IMAGES} if is_for_images else {"input_ids": IDS, "attention_mask": IDS % 2}
    onnx.save(model, "model.onnx")
    lissom.compile("model.onnx").save("model.lsm")
    Path("samples").mkdir()
    for name in ("in.npz", "samples/first.npz"):
        np.savez(name, **feed)
    np.savez("saved.npz", logits=oracle.reference_session(model).run(None, feed)[0])
    np.save("images.npy", IMAGES)
    lissom.quantize("model.onnx", [feed], "int8.onnx")
    Path("smollm2").mkdir()
    onnx.save(small_decoders.decoder("standard"), "smollm2/model.onnx")
    values = {"images": IMAGES, "ids": IDS, "mask": IDS % 2, "feed": feed, "batches": [feed]}
    return values | {"lissom": lissom, "np": np, "onnx": onnx}


def for_this_machine(example, request):
    """Runs it briefly, and on the CPU if there is no GPU."""
    if "tensorrt" in example:
        request.getfixturevalue("double")
    example = re.sub(r"(--tune|--seconds) \d+", r"\1 0.01", example).replace("cuda:1", "cuda")
    if "torch" in example or "cublas" in example:
        if not HAS_GPU:
            pytest.skip("this machine has no NVIDIA GPU")
    elif not HAS_GPU or "tensorrt" in example:
        example = re.sub(r"\bcuda\b", "cpu", example).replace("CUDA", "CPU")
    return example


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("page", "line"),
    [
        pytest.param(page, line, marks=needs_opencl if "device opencl" in line else ())
        for page in PAGES
        for line in commands(page)
    ],
)
def test_a_command(page, line, request):
    lay_out_files("images" if page == "migrating.md" else line)
    done = call(*shlex.split(for_this_machine(line, request), comments=True)[1:])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=f"{page}-{number}")
        for page in PAGES
        if page not in ("language.md", "onnxruntime.md", "ray.md", "extending.md")
        for number, code in enumerate(blocks(page, "python"))
    ],
)
def test_python(code, request):
    exec(for_this_machine(code, request), lay_out_files(code))


def test_c():
    build = COMMAND.parents[1]
    if not (build / "dlpack").exists():
        pytest.skip("this needs the DLPack header of a build folder")
    lay_out_files("images")
    (example,) = blocks("embedding.md", "c")
    helper, _, body = example.partition("\n}\n")
    Path("main.c").write_text(f"""#include <lissom/lissom.h>
        #include <stdio.h>
        #include <stdlib.h>
        {helper} }}
        float pixels[3 * 224 * 224];
        int main(void) {{
          fread(pixels, sizeof pixels, 1, stdin);
          {body}
          fwrite(logits, sizeof(float), 5, stdout);
        }}""")
    headers = [f"-I{ROOT}/include", f"-I{build}/dlpack/include"]
    library = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-llissom"]
    subprocess.run(["cc", "main.c", *headers, *library], check=True)
    logits = np.frombuffer(subprocess.check_output(["./a.out"], input=IMAGES.tobytes()), "f")
    np.testing.assert_allclose(logits, np.load("saved.npz")["logits"][0], atol=1e-5)


@pytest.mark.parametrize("quotation", blocks("extending.md", r"\w+"), ids=lambda q: q.split()[1])
def test_quotations_are_in_the_source(quotation):
    heading, _, lines = quotation.partition("\n")
    source = " ".join((ROOT / heading.split()[1]).read_text().split())
    for part in lines.split("...\n"):
        assert " ".join(part.split()) in source


def anchors(path):
    prose = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", PAGES[page].read_text(), flags=re.M | re.S)
    for name, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", prose):
        target = PAGES[page].parent / (name or page)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"
    paths = re.findall(r"`((?:src|tests|cli|examples|benchmarks)/[\w/.]*)`", prose)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+\.md)", PAGES["README.md"].read_text())
    assert {*listed, "README.md"} == set(PAGES)
