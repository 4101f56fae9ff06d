"""Installs one conda-forge package, without its dependencies: SPEC FOLDER."""

import asyncio
import os
import sys

from rattler import Gateway, install


async def fetch(spec: str, folder: str) -> None:
    found = await Gateway().query(["conda-forge"], ["linux-64", "noarch"], [spec], recursive=False)
    records = [record for subdirectory in found for record in subdirectory]
    if not records:
        sys.exit(f"conda-forge has no package that matches {spec}")
    newest = max(records, key=lambda record: (record.version, record.build_number))
    await install([newest], folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
