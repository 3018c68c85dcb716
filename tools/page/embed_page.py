"""Joins the page's files, and writes a C header of what comes before and after its data."""

import base64
import hashlib
import sys
from pathlib import Path


def digest(text: str) -> str:
    """The page's security policy allows only the script and the style that have these."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def array(name: str, text: str) -> str:
    return f"static const unsigned char {name}[] = {{{','.join(map(str, text.encode()))}}};\n"


def main(header: str, *sources: str) -> None:
    page, style, *scripts = (Path(source).read_text("utf-8") for source in sources)
    script = '"use strict";\n' + "\n".join(scripts)
    for name, text in (("STYLE", style), ("SCRIPT", script)):
        page = page.replace(f"@{name}_HASH@", digest(text)).replace(f"@{name}@", text)
    head, tail = page.split("@DATA@")
    lines = ["#pragma once\n", array("page_head", head), array("page_tail", tail)]
    Path(header).write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
