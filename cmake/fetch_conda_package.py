"""Installs one conda-forge package and its licences, without its dependencies: SPEC FOLDER."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, install


async def fetch(spec: str, folder: str) -> None:
    found = await Gateway().query(["conda-forge"], ["linux-64", "noarch"], [spec], recursive=False)
    records = [record for subdirectory in found for record in subdirectory]
    if not records:
        sys.exit(f"conda-forge has no package that matches {spec}")
    newest = max(records, key=lambda record: (record.version, record.build_number))
    await install([newest], folder, show_progress=False)
    for path in Path(folder).glob("conda-meta/*.json"):
        unpacked = Path(json.loads(path.read_text())["extracted_package_dir"])
        shutil.copytree(unpacked / "info/licenses", Path(folder, "licenses"), dirs_exist_ok=True)


if __name__ == "__main__":
    asyncio.run(fetch(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
