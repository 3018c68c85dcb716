"""The sources keep to the layers of docs/architecture.md, and each says what it is for."""

import ast
import graphlib
import re

import pytest
from product import ROOT

pytestmark = pytest.mark.unsanitized

FOLDERS = ("proto", "client", "storage", "collector", "tools")
MAY_USE = {
    "proto": set(),
    "client": {"proto"},
    "client/cuda": {"proto", "client"},
    "client/nvtx": {"proto", "client"},
    "client/python": {"proto", "client"},
    "storage": {"proto"},
    "collector": {"proto", "storage"},
    "tools": {"proto", "storage"},
    "tools/cli": {"proto", "storage", "collector", "client", "tools"},
}
# Where each library's headers may be included.
LIBRARIES = {
    "liburing": ("collector/",),
    "msgpack": ("collector/", "client/python/"),
    "sqlite3": ("storage/",),
    "Python": ("client/python/",),
    "curl": ("tools/net/",),
    "microhttpd": ("tools/net/",),
    "curses": ("tools/top/",),
    "zlib": ("tools/",),
}


def sources(*suffixes, folders=FOLDERS):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    chosen = sorted(path for path in paths if path.suffix in suffixes)
    return {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in chosen}


def layer_of(path):
    return max((layer for layer in MAY_USE if path.startswith(f"{layer}/")), key=len)


def includes(text):
    """Of the project's own files, which are named from the root."""
    found = re.findall(r'^#\s*include ["<]([^">]+)', text, re.MULTILINE)
    return [name for name in found if name.startswith((*(f"{top}/" for top in FOLDERS), "../"))]


def tool_ranks():
    """By folder, the place of its row in the manual's table."""
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("| In `tools/` |")[1]
    cells = re.findall(r"^\| ([^|]*) \|", table.split("\n\n")[0], re.MULTILINE)
    return {name: rank for rank, cell in enumerate(cells) for name in re.findall(r"`(\w+)/`", cell)}


def is_allowed(path, included, ranks):
    if included.startswith("../"):
        return False
    if path.startswith("tools/") and included.startswith("tools/"):
        return ranks[path.split("/")[1]] <= ranks[included.split("/")[1]]
    return layer_of(included) in {layer_of(path), *MAY_USE[layer_of(path)]}


def test_includes_run_one_way():
    ranks = tool_ranks()
    assert set(ranks) == {path.parent.name for path in ROOT.glob("tools/*/*.*")}
    graph = {path: includes(text) for path, text in sources(".c", ".h").items()}
    edges = [(path, included) for path in graph for included in graph[path]]
    assert ("collector/loader.c", "collector/loader.h") in edges
    assert [edge for edge in edges if not is_allowed(*edge, ranks)] == []
    graphlib.TopologicalSorter(graph).prepare()


@pytest.mark.parametrize(
    ("path", "included"),
    [
        ("proto/ring.c", "storage/text.h"),
        ("client/emit.c", "client/python/span.h"),
        ("storage/writer.c", "collector/drain.h"),
        ("storage/writer.c", "../collector/drain.h"),
        ("tools/views/view.c", "collector/drain.h"),
        ("tools/views/view.c", "tools/cli/console.h"),
        ("tools/render/cell.c", "tools/views/view.h"),
    ],
)
def test_an_include_against_the_layers_is_refused(path, included):
    assert not is_allowed(path, included, tool_ranks())


def test_each_library_is_included_only_where_it_belongs():
    files = sources(".c", ".h")
    for library, places in LIBRARIES.items():
        users = [path for path, text in files.items() if re.search(f"#include <{library}", text)]
        assert users, library
        assert [path for path in users if not path.startswith(places)] == []


def test_only_storage_names_the_private_tables():
    schema = "".join(sources(".sql", folders=["storage"]).values())
    tables = set(re.findall(r"CREATE (?:TABLE|VIEW) (?:IF NOT EXISTS )?(?:main\.)?(_\w+)", schema))
    assert {"_event", "_span"} <= tables
    use = re.compile(rf"\b(?:FROM|JOIN|INTO|UPDATE|TABLE)\s+(?:\w+\.)?(?:{'|'.join(tables)})\b")
    files = sources(".c", ".h", ".sql", ".py", ".js", folders=[*FOLDERS, "docs"])
    assert {path.rpartition("/")[0] for path in files if use.search(files[path])} == {"storage/sql"}


def test_only_the_command_line_prints():
    printing = re.compile(r"\b(?:v?f?printf|fputs)\((?:stderr|\")|\b(?:puts|perror)\(|, stderr\)")
    files = sources(".c", ".h")
    assert {layer_of(path) for path in files if printing.search(files[path])} == {"tools/cli"}


def test_each_file_opens_with_a_sentence_on_its_job():
    everywhere = [*FOLDERS, "tests", "docs"]
    files = sources(".c", ".h", ".cu", ".sql", ".js", ".css", folders=everywhere)
    silent = [path for path, text in files.items() if not text.startswith(("/*", "//", "--"))]
    modules = sources(".py", folders=everywhere)
    silent += [path for path, text in modules.items() if not ast.get_docstring(ast.parse(text))]
    assert silent == []
