"""Writes the fuzzer's first inputs and its dictionary, from the modules of the tests and docs.

python tests/fuzz/seed.py FOLDER
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
MARKS = [
    "...",
    "//",
    "==",
    "!=",
    "<=",
    ">=",
    "%0",
    " = ",
    "{}",
    "[]",
    "()",
    "?",
    "0x",
    "-1",
    "1e38",
]
LIMITS = [2**31 - 1, 2**31, 2**32, 2**48, 2**62, 2**63 - 1, -(2**63)]


def texts() -> Iterator[str]:
    for path in [*ROOT.glob("tests/**/*.lir"), *ROOT.glob("examples/**/*.lir")]:
        yield from re.split(r"^#: .*\n", path.read_text(errors="replace"), flags=re.M)
    for path in ROOT.glob("docs/*.md"):
        yield from re.findall(r"^```\w*\n(.*?)^```", path.read_text(), flags=re.M | re.S)
    for path in [*ROOT.glob("tests/**/*.h"), *ROOT.glob("tests/**/*.cpp")]:
        yield from (text for _, text in re.findall(r'R"(\w*)\((.*?)\)\1"', path.read_text(), re.S))
    for path in ROOT.glob("tests/python/*.py"):
        yield from re.findall(r'"""(.*?)"""', path.read_text(), re.S)


def words() -> set[str]:
    """Whatever the parser's layers spell as one word."""
    found = {*MARKS, *map(str, LIMITS)}
    for layer in ("base", "kernel", "graph", "text"):
        for path in (ROOT / "src" / layer).rglob("*.*"):
            found.update(re.findall(r'"([a-z]\w+)"', path.read_text()))
    return found


def main(folder: Path) -> None:
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for text in texts():
        if re.search(r"\b(graph|kernel)\b.*[(\[]", text):
            (corpus / hashlib.sha1(text.encode()).hexdigest()).write_text(text)
    (folder / "dictionary").write_text("".join(f'"{word}"\n' for word in sorted(words())))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
