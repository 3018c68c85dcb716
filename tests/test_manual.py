"""The man page and the completions agree with --help, in real groff, bash and zsh."""

import os
import pty
import re
import select
import shlex
from pathlib import Path

import pytest
from product import BUILD, PATIENCE_S, run
from surface import helps, options_in

pytestmark = pytest.mark.heavy

MANUAL = BUILD / "tools/manual"
# Control-T prints the line as it stands, and clears it.
SETUP = {
    "bash": f"""
        source {shlex.quote(str(MANUAL / "hoptrace"))}
        show() {{ echo "<<$READLINE_LINE>>"; READLINE_LINE=; }}
        bind -x '"\\C-t": show'
        bind 'set show-all-if-ambiguous on'
        bind 'set page-completions off'
        bind 'set completion-query-items 1000'
    """,
    "zsh": f"""
        fpath=({shlex.quote(str(MANUAL))} $fpath)
        autoload -U compinit && compinit -u -D
        show() {{ print -r -- "<<$BUFFER>>"; BUFFER=; }}
        zle -N show
        bindkey -e
        bindkey '^T' show
        unsetopt list_ambiguous
        LISTMAX=1000
    """,
}


@pytest.fixture(params=SETUP)
def press_tab(request, start):
    """Types into a shell on a terminal; gives the line after a tab, and what the shell listed."""
    Path(".bashrc").write_text(SETUP["bash"] + "PS1=; echo '<<ready>>'")
    Path(".zshrc").write_text(SETUP["zsh"] + "PS1=; echo '<<ready>>'")
    terminal, far_end = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), "TERM": "xterm"}
    script = 'exec <>"$1" >&0 2>&0; stty rows 500 cols 200; exec "$0" -i'
    words = ["sh", "-c", script, request.param, os.ttyname(far_end)]
    start(*words, env=environment, start_new_session=True)

    def read_line():
        screen = b""
        while not (line := re.search(rb"<<(.*)>>", screen)):
            assert select.select([terminal], [], [], PATIENCE_S)[0], screen
            screen += os.read(terminal, 1 << 16)
        listed = re.sub(r"\x1b\[[\d;?]*\w", " ", screen[: line.start()].decode())
        return line[1].decode().strip(), set(listed.split())

    def press_tab(typed):
        os.write(terminal, f"{typed}\t\x14".encode())
        return read_line()

    read_line()
    yield press_tab
    os.close(terminal)
    os.close(far_end)


def test_tab_offers_every_command_and_its_options(press_tab):
    commands = helps()
    assert set(commands) <= press_tab("hoptrace ")[1]
    for name, text in commands.items():
        _, listed = press_tab(f"hoptrace {name} --")
        offered = {word.rstrip("=") for word in listed if re.fullmatch(r"--[\w-]+=?", word)}
        expected = {flag for flag in options_in(text) if flag.startswith("--")}
        # zsh shows each option's help too, which may name others.
        assert expected <= offered <= set(re.findall(r"--[\w-]+", text)), name


def test_tab_completes_choices_files_and_programs(press_tab):
    Path("my trace.db").touch()
    Path("shared").mkdir()
    Path("shared.txt").touch()
    for typed, added in {
        "hoptrace time": "line",
        "hoptrace help time": "line",
        "hoptrace --v": "ersion",
        "hoptrace hops --format j": "son",
        "hoptrace hops --format=c": "sv",
        "hoptrace loader x.db --show str": "agglers",
        "hoptrace export --to pe": "rfetto",
        "hoptrace why --to pe": "",
        "hoptrace stages --pair a:b my": r"\ trace.db",
        "hoptrace stages --stage my": "",
        "hoptrace record -o my": r"\ trace.db",
        "hoptrace collect --shared sh": "ared",
        "hoptrace record --on-full=wait -- sha256s": "um",
        "hoptrace record cat my": r"\ trace.db",
        "hoptrace record true --nv": "",
    }.items():
        assert press_tab(typed)[0].rstrip("/") == typed + added


def test_the_man_page_says_all_that_help_does():
    done = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", MANUAL / "hoptrace.1")
    assert done.stderr == ""
    sections = re.split(r"^   hoptrace (\w+) \[OPTION", done.stdout, flags=re.MULTILINE)[1:]
    page = {name: " ".join(text.split()) for name, text in zip(*[iter(sections)] * 2, strict=True)}
    commands = helps()
    assert list(page) == list(commands)
    for name, text in commands.items():
        for line in re.findall(r"^  .*", text, re.MULTILINE):
            assert " ".join(line.split()) in page[name]
