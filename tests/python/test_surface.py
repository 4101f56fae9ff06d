"""Holds what users touch to tests/fixtures/surface.txt. docs/compatibility.md has the promise."""

import dataclasses
import enum
import inspect
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import lissom
import lissom.backend
import samples
from test_cli import COMMAND, succeeds

ROOT = Path(__file__).parents[2]
PINNED = ROOT / "tests" / "fixtures" / "surface.txt"
FOR_TESTS = {"LISSOM_IMAGE_LIMIT", "LISSOM_POISON", "LISSOM_VERIFY_PASSES"}


def c_header():
    """A struct's members are numbered, so that they can only be added at its end."""
    text = re.sub(r"/\*.*?\*/", "", (ROOT / "include/lissom/lissom.h").read_text(), flags=re.S)
    yield from re.findall(r"^#define LISSOM_(?!API|LISSOM).*", text, re.M)
    text = " ".join(re.sub(r"^#.*", "", text, flags=re.M).split())
    struct = re.compile(r"typedef struct (\w+) \{(.*?)\} \w+;")
    for name, members in struct.findall(text):
        yield from (f"{name}[{i}]{member}" for i, member in enumerate(members.split(";")[:-1]))
    yield from re.findall(r"(?:LISSOM_API |(?=typedef))([^;]+);", struct.sub("", text))


def symbols():
    for library in sorted(COMMAND.parents[1].glob("lib/liblissom*.so.1")):
        listed = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True)
        yield from (f"{library.name} {name}" for name in re.findall(r"^lissom_\w+", listed, re.M))


def described(name, value):
    yield name
    if inspect.isroutine(value):
        parameters = inspect.signature(value).parameters.values()
        for i, each in enumerate(each for each in parameters if each.name != "self"):
            place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f"{i}: "
            yield f"{name}({place}{each.replace(annotation=each.empty)})"
    elif isinstance(value, enum.EnumType):
        yield from (f"{name}.{member}" for member in value.__members__)
    elif inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        for member in {*vars(value), *(field.name for field in fields)}:
            if not member.startswith("_"):
                yield from described(f"{name}.{member}", getattr(value, member, None))


def python():
    for module in (lissom, lissom.backend, lissom.ir, lissom.ort):
        for name in module.__all__:
            is_alias = module is lissom and name == "InferenceSession"
            value = None if is_alias else getattr(module, name)
            yield from described(f"{module.__name__}.{name}", value)
    yield from described("lissom.ort.InferenceSession", lissom.InferenceSession.__init__)
    session = lissom.InferenceSession(samples.scorer())
    for made in (session, session.model, lissom.ort.SessionOptions(), lissom.ort.RunOptions()):
        yield from (f"{type(made).__name__}().{name}" for name in vars(made) if name[0] != "_")


def flags_of(command):
    spellings = re.findall(r"^  (-\S+)", succeeds(command, "--help"), re.M)
    return set(re.findall(r"-[\w-]+", " ".join(spellings))) - {"-h", "--help"}


def flags():
    """COMPILING stands for those that all commands which compile have."""
    common = flags_of("opt") & flags_of("run") & flags_of("inspect")
    yield from (f"COMPILING {flag}" for flag in common)
    for command in re.findall(r"^  (\w+) ", succeeds("--help"), re.M):
        own = flags_of(command)
        own = own - common | {"COMPILING"} if common <= own else own
        yield from (f"{command} {flag}" for flag in own)
    spellings = re.findall(
        r'\{"(--\w+)", Kind::(?!Refused)', (ROOT / "cli/trtexec.cpp").read_text()
    )
    yield from (f"trtexec {flag}" for flag in spellings)


def listed_by(refusal):
    with pytest.raises(lissom.Error, match="unknown option") as raised:
        refusal()
    return re.split(", | and ", str(raised.value).rpartition(" are ")[2])


def option_keys():
    return listed_by(lambda: lissom.compile("m.onnx", nonsense=1))


def quantizing_keys():
    return listed_by(lambda: lissom.quantize("m.onnx", None, "q.onnx", nonsense=1))


def options():
    return [*option_keys(), *(f"quantize {key}" for key in quantizing_keys())]


def variables():
    sources = [
        path for folder in ("src", "cli", "ort-plugin") for path in (ROOT / folder).rglob("*.cpp")
    ]
    return {
        v for path in sources for v in re.findall(r'"(LISSOM_\w+)"', path.read_text())
    } - FOR_TESTS


def keys_in(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            is_by_name = key in ("inputs", "metadata", "operators") and isinstance(item, dict)
            if not is_by_name and key not in ("profiles", "candidates"):
                yield from keys_in(item, f"{path}.{key}")


def json_keys():
    for words in (
        "compile m.onnx -o m.lsm --opt-shapes ids:3 --tune 0.01",
        "run m.lsm --shapes ids:3 -o out.npz",
        "bench m.lsm --shapes ids:3 --seconds 0",
        "profile m.lsm --shapes ids:3 --repeats 1",
        "check m.onnx",
        "inspect m.onnx --shapes ids:3",
        "inspect m.onnx --offload cublas --device cuda",
        "quantize m.onnx --data in.npz -o q.onnx",
        "devices",
    ):
        yield from keys_in(succeeds(*words.split(), "--json"), words.split()[0])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(samples.scorer())
    np.savez("in.npz", **samples.scorer_inputs(4))


@pytest.mark.parametrize("part", [c_header, symbols, python, flags, options, variables, json_keys])
def test_the_surface_is_as_pinned(part):
    found = {f"{part.__name__}: {line}" for line in part()}
    lines = set(PINNED.read_text().splitlines())
    if os.environ.get("LISSOM_WRITE_SURFACE"):
        lines |= found
        PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)))
    pinned = {line for line in lines if line.startswith(f"{part.__name__}: ")}
    assert pinned and not pinned - found, "users rely on these"
    assert not found - pinned, "if these are to stay for ever, set LISSOM_WRITE_SURFACE=1"


@pytest.mark.parametrize(
    ("keys", "command", "page", "docstrings"),
    [
        (option_keys, "bench", "usage.md", [lissom.compile, lissom.load]),
        (quantizing_keys, "quantize", "quantization.md", [lissom.quantize]),
    ],
)
def test_an_option_has_one_name_everywhere(keys, command, page, docstrings):
    own = flags_of(command)
    for key in keys():
        assert f"--{key.replace('_', '-')}" in own
        assert f"`{key}`" in (ROOT / "docs" / page).read_text()
        assert any(key in function.__doc__ for function in docstrings)


def test_each_listed_option_is_taken():
    for key in option_keys():
        try:
            lissom.ir.load("m.onnx", **{key: "?"})
        except lissom.Error as error:
            assert "unknown option" not in str(error)
