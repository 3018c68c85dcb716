"""Fills in the man page and the completions from the program's tables of commands and options.

It reads the tables' source, because a cross-compiled program cannot be run and asked.

usage: generate.py VERSION TEMPLATE OUTPUT SOURCE...
"""

import ast
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

STRING = r'"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(rf"{STRING}|'.'|/\*.*?\*/|\w+|\S", re.DOTALL)
# What the shells offer for a value of that name.
PLACES = {"TRACE": "files", "PATH": "files", "FILE": "files", "FOLDER": "folders"}


class Option(NamedTuple):
    flags: list[str]
    value: str
    help: str
    choices: list[str]


class Command(NamedTuple):
    name: str
    operands: str
    summary: str
    example: str
    options: list[Option]


def expand(text: str, macros: dict[str, str]) -> Iterator[str]:
    for token in TOKEN.findall(text):
        if token in macros:
            yield from expand(macros[token], macros)
        elif not token.startswith("/*"):
            yield token


def read_rows(source: str, name: str, macros: dict[str, str]) -> Iterator[list[list[str]]]:
    """Each row of the array, as the tokens of each of its fields."""
    table = re.search(rf" {name}\[\] = \{{(.*?)^\}};", source, re.DOTALL | re.MULTILINE)
    if not table:
        sys.exit(f"{sys.argv[0]}: no source defines {name}[]; see tools/manual/meson.build")
    depth = 0
    fields: list[list[str]] = []
    for token in expand(table[1], macros):
        depth += (token in "{(") - (token in "})")
        if (token, depth) == ("{", 1):
            fields = [[]]
        elif (token, depth) == ("}", 0):
            yield fields
        elif (token, depth) == (",", 1):
            fields.append([])
        elif depth:
            fields[-1].append(token)


def text_of(tokens: list[str]) -> str:
    return "".join(ast.literal_eval(token) for token in tokens if token != "NULL")


def read_option(row: list[list[str]], operands: str) -> Option:
    name, value, help_text = map(text_of, row[:3])
    letters = [f"-{field[-1][1]}" for field in row if field[:2] == [".", "letter"]]
    # An option that several commands share may have its choices in each one's operands.
    listed = re.match(r"[a-z]\S*", value) or re.search(rf"(?<=--{name} )[a-z][\w|-]*", operands)
    return Option([*letters, f"--{name}"], value, help_text, listed[0].split("|") if listed else [])


def read_commands(source: str, macros: dict[str, str]) -> Iterator[Command]:
    option_rows = list(read_rows(source, "option_rows", macros))
    for row in read_rows(source, "commands", macros):
        name, operands, summary, example = map(text_of, row[:4])
        sets = {"UINT_MAX", *filter(str.isidentifier, row[4])}
        options = [read_option(option, operands) for option in option_rows if sets & {*option[3]}]
        yield Command(name, operands, summary, example, options)


def roff(text: str) -> str:
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ('"', r"\(dq")):
        text = text.replace(plain, escaped)
    return r"\&" + text


def man_overview(command: Command) -> Iterator[str]:
    yield f".TP 10\n.B {command.name}\n{roff(command.summary)}."


def man_section(command: Command) -> Iterator[str]:
    yield f".SS hoptrace {command.name} [OPTION...] {roff(command.operands)}"
    yield f"{roff(command.summary)}."
    for option in command.options:
        flags = ", ".join(rf"\fB{roff(flag)}\fR" for flag in option.flags)
        value = rf" \fI{roff(option.value)}\fR" if option.value else ""
        yield f".TP 7\n{flags}{value}\n{roff(option.help)}"
    yield f".PP\nExample:\n.B hoptrace {command.name} {roff(command.example)}"


def bash_name(command: Command) -> Iterator[str]:
    yield f"        {command.name}"


def bash_case(command: Command) -> Iterator[str]:
    yield f"    {command.name})"
    for option in command.options:
        offer = PLACES.get(option.value, "text") if option.value else "nothing"
        offer = " ".join(["words", *option.choices]) if option.choices else offer
        yield from (f"        takes[{flag}]={shlex.quote(offer)}" for flag in option.flags)
    yield "        ;;"


def zsh_summary(command: Command) -> Iterator[str]:
    yield f"    {shlex.quote(f'{command.name}:{command.summary}')}"


def zsh_case(command: Command) -> Iterator[str]:
    yield f"{command.name})\n    specs=("
    for option in command.options:
        described, value = (re.sub(r"[][:\\]", r"\\\g<0>", t) for t in (option.help, option.value))
        action = {"files": "_files", "folders": "_files -/"}.get(PLACES.get(option.value, ""), " ")
        action = f"({' '.join(option.choices)})" if option.choices else action
        for flag in option.flags:
            joint = "=" if flag.startswith("--") else "+"
            rest = f"{joint}[{described}]:{value}:{action}" if value else f"[{described}]"
            yield f"        {shlex.quote(f'*{flag}{rest}')}"
    yield "    ) ;;"


PARTS: dict[str, Callable[[Command], Iterator[str]]] = {
    "MAN_OVERVIEW": man_overview,
    "MAN_SECTIONS": man_section,
    "BASH_NAMES": bash_name,
    "BASH_CASES": bash_case,
    "ZSH_SUMMARIES": zsh_summary,
    "ZSH_CASES": zsh_case,
}


def main(version: str, template: str, output: str, *paths: str) -> None:
    source = "\n".join(Path(path).read_text("utf-8") for path in paths).replace("\\\n", "")
    macros = dict(re.findall(r"^#define (\w+) (.*)", source, re.MULTILINE))
    commands = list(read_commands(source, macros))
    texts = {
        name: "\n".join(line for command in commands for line in part(command))
        for name, part in PARTS.items()
    }
    texts["VERSION"] = version
    texts["MAN_TIME_FORMS"] = roff(text_of(list(expand("TIME_FORMS", macros))))
    filled = re.sub(r"@([A-Z_]+)@", lambda name: texts[name[1]], Path(template).read_text("utf-8"))
    Path(output).write_text(filled, "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
