"""The manual's links lead somewhere, and the commands, flags and columns that it names exist."""

import functools
import re
import shlex
import sys

import pytest
from pages import PAGES, anchors, inline_code, relative_links, text_of
from product import ROOT, cli, column, event, record, view, write_events
from reader import SERVER
from surface import helps, options_in

pytestmark = pytest.mark.unsanitized

# Flags of Docker, Meson and pip. Those of ./dev and its scripts are looked up.
OTHERS_FLAGS = {"--ipc", "--shm-size", "--prefix", "--cross-file"}
SCRIPTS = ["dev", "tests/soak.py", "tests/fuzz/run.py", "tests/bench/run.py"]


def broken_links(page, text):
    for link in relative_links(text):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text("utf-8"))):
            yield link


@functools.cache
def flags_by_command():
    return {name: set(options_in(text)) for name, text in helps().items()}


def unknown_words(text):
    commands = flags_by_command()
    anywhere = OTHERS_FLAGS.union(*commands.values())
    anywhere.update(re.findall(r"--[\w-]+", "".join(map(text_of, SCRIPTS))))
    for code in inline_code(text):
        words = code.split()
        if words[0] == "hoptrace" and len(words) > 1 and words[1].islower():
            words.pop(0)
            if words[0] not in commands:
                yield words[0]
        if words[0] in commands or words[0].startswith("--") or words[0] == "./dev":
            flags = re.findall(r"(?<!\S)--[\w-]+", code)
            yield from (flag for flag in flags if flag not in commands.get(words[0], anywhere))


def test_links_and_their_anchors_lead_somewhere():
    assert [(page, link) for page in PAGES for link in broken_links(page, text_of(page))] == []
    text = "[a](docs/c.md#use) [b](docs/c.md#gone) [c](#limits) [d](#gone) ![e](gone.png)"
    assert list(broken_links("README.md", text)) == ["docs/c.md#gone", "#gone", "gone.png"]


def test_the_readme_lists_every_page_and_some_page_names_every_other_file():
    listed = set(relative_links(text_of("README.md").partition("## Manual")[2]))
    assert set(PAGES) - listed == {"README.md"}
    manual = "".join(map(text_of, PAGES))
    files = [f"{path.parent.name}/{path.name}" for path in ROOT.glob("docs/*/*.*")]
    assert [name for name in files if name not in manual and "__pycache__" not in name] == []


def test_commands_and_flags_in_the_prose_exist():
    assert [(page, word) for page in PAGES for word in unknown_words(text_of(page))] == []
    text = "`hoptrace gone`, `hops --by host --retain 1h`, `--gone N` and `./dev test --all`"
    assert list(unknown_words(text)) == ["gone", "--retain", "--gone"]


def test_the_example_in_each_help_passes_its_parser():
    for text in helps().values():
        _, name, *words = shlex.split(text.partition("\nexample:\n")[2])
        assert cli(name, "--help", *words).stdout == text


def listed_columns(page):
    """Of the tables' rows that give a name, and then a list of columns."""
    row = r"^\| `(\w+)[^`|]*` \| [^`|]*`(\w+(?:, \w+)+)`(?:, slowest first)? \|$"
    return {name: listed.split(", ") for name, listed in re.findall(row, text_of(page), re.M)}


def test_the_columns_of_the_views_are_as_listed():
    record(sys.executable, SERVER)
    hosts = [{**event("e", 0), "host": host} for host in "ab"]  # for the view `clocks`
    cli("import", write_events(hosts))
    views = column("SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB '[^_]*'")
    assert listed_columns("docs/sql.md") == {
        name: column("SELECT name FROM pragma_table_info(?)", name) for name in views
    }
    assert listed_columns("docs/views.md") == {
        name: list(view(name, "trace.db", "--request=req-1")[0])
        for name in ("requests", "timeline", "stages", "spans")
    }
