"""Turns SQL files into a C header: each `-- name: x` section becomes the string macro SQL_X."""

import json
import re
import sys
from pathlib import Path


def macros(source: str) -> list[str]:
    parts = re.split(r"^-- name: (\w+)\n", source, flags=re.MULTILINE)[1:]
    return [
        f"#define SQL_{name.upper()} {json.dumps(without_notes(body))}\n"
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    ]


def without_notes(body: str) -> str:
    """Drops comments between statements; those inside one stay, for `.schema` to show."""
    return re.sub(r"^--.*\n", "", body, flags=re.MULTILINE).strip()


def main(header: str, *sources: str) -> None:
    lines = [line for source in sources for line in macros(Path(source).read_text("utf-8"))]
    Path(header).write_text("#pragma once\n" + "".join(lines), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
