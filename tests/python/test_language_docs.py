"""Runs the examples of docs/language.md."""

import re
from pathlib import Path

import pytest

import lissom
from lissom import ir

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "".join(blocks("python"))
    for text in blocks("lir"):
        if named := re.match(r"# (\w+\.lir)\n", text):
            assert f'"{named[1]}"' in code
            Path(named[1]).write_text(text)
            continue
        with pytest.raises(lissom.Error) as raised:
            ir.parse(text)
        assert text.endswith(f"# error: {str(raised.value).removeprefix('<text>:')}\n")
    exec(compile(code, "language.md", "exec"), {})


def test_every_operation_is_described():
    sources = (Path(__file__).parents[2] / "src" / "graph" / "ops").glob("*.h")
    names = {n for path in sources for n in re.findall(r'name = "(\w+)"', path.read_text())}
    if not names:
        pytest.skip("the sources are not here")
    spelled_otherwise = {"input", "constant", "map", "narrow"}
    assert {name for name in names - spelled_otherwise if f"`{name}`" not in PAGE} == set()
