"""Lists the public surface, one promise a line; run as `./dev pin`, it adds them to the pins."""

import gzip
import importlib
import inspect
import os
import pkgutil
import re
import tempfile
from pathlib import Path

from product import BUILD, ROOT, cli, column, exported, record_python, run, view

import hoptrace

PINS = ROOT / "tests/data/surface.txt"

# What JSON Lines cannot hold: labels, a span that never ends and a loss; then a GPU hand-off.
LOADER = """
    import os
    for worker, fetch_ms in ((None, 0), (0, 10), (1, 10), (2, 12)):
        if os.fork() == 0:
            hoptrace.set_labels(rank=0, loader_worker=worker)
            for n in range(10):
                at = 1_790_000_000_000_000_000 + n * 100_000_000
                if fetch_ms:
                    length = fetch_ms * 10**6 * (50 if n == 9 else 1)
                    hoptrace.add_span("loader_fetch", at, length, items=8, stage="train_worker")
                else:
                    hoptrace.add_span("loader_wait", at, 60_000_000, stage="train")
                    hoptrace.add_span("loader_step", at + 60_000_000, 40_000_000, stage="train")
            hoptrace.gauge("level", "not a number")
            hoptrace.span("never ends").__enter__()
            os._exit(0)
        os.wait()
    ends = {"from_stage": "a", "to_stage": "b", "chunk_id": 0}
    hoptrace.mark("cuda_ipc_sent", request_id="r", stage="a", metadata=ends)
    hoptrace.mark("cuda_ipc_received", request_id="r", stage="b", metadata=ends)
"""
# Views that need more than a trace, or that say more when given more.
INVOCATIONS = {
    "diff": [["--runs=pipeline,omni"]],
    "sql": [],  # its keys are the query's
    "timeline": [["--request=req-1", "--run=pipeline"]],
    "why": [["--run=pipeline"]],
    "why --show=path": [["--run=pipeline", "--request=req-1"]],
    "workload": [["--run=omni"]],
}
# The keys of these objects come from the user.
USERS_KEYS = {"metadata", "labels", "timelines"}


def symbols():
    for name in ("libhoptrace.so", "libhoptrace-nvtx.so"):
        listed = run("nm", "-D", "--defined-only", BUILD / "client" / name).stdout
        yield from (f"symbol {name} {symbol}" for symbol in listed.split()[2::3])


def declarations():
    header = "".join(path.read_text() for path in sorted(ROOT.glob("client/hoptrace*.h")))
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    for declared in re.findall(r"^HOPTRACE_API ([^;]*);", header, re.MULTILINE):
        yield "c " + " ".join(declared.split())
    yield from (f"c #define {name}" for name in re.findall(r"#define (HOPTRACE_\w+) \S", header))
    # Members are numbered, because only adding one at the end keeps old programs working.
    for kind, name, body in re.findall(r"(struct|enum) (\w+) \{(.*?)\n\}", header, re.DOTALL):
        members = filter(None, map(str.split, body.split(";" if kind == "struct" else ",")))
        yield from (f"c {kind} {name} {n:02} {' '.join(words)}" for n, words in enumerate(members))


def parameters(name, function):
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # classes that are made in C, and not by calling them
        return
    required = []
    for place, one in enumerate(found):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            yield f"python {name}({'*' if one.kind == one.VAR_POSITIONAL else '**'})"
            continue
        if one.kind != one.KEYWORD_ONLY:
            yield f"python {name}({place}: {one.name})"
        if one.kind != one.POSITIONAL_ONLY:
            is_plain = isinstance(one.default, str | int | float | None)
            yield f"python {name}({one.name}={repr(one.default) if is_plain else ''})"
        if one.default is one.empty:
            required.append(one.name)
    yield f"python {name} needs ({', '.join(required)})"


def members(name, thing):
    yield f"python {name}"
    if callable(thing):
        yield from parameters(name, thing)
    if inspect.isclass(thing):
        for base in thing.__mro__:
            for member in vars(base) if base.__module__.startswith("hoptrace") else ():
                if not member.startswith("_") or member in ("__enter__", "__exit__", "__call__"):
                    yield from members(f"{name}.{member}", getattr(thing, member))


def python_names():
    found = [module.name for module in pkgutil.iter_modules(hoptrace.__path__)]
    for name in ("hoptrace", *(f"hoptrace.{name}" for name in found if name[0] != "_")):
        module = importlib.import_module(name)
        for member in module.__all__ + (["open", "__version__"] if module is hoptrace else []):
            yield from members(f"{name}.{member}", getattr(module, member))


def helps():
    """Each command's --help."""
    names = re.findall(r"^  (?!hoptrace)([a-z-]+) +[A-Z]", cli("--help").stdout, re.MULTILINE)
    return {name: cli(name, "--help").stdout for name in names}


def options_in(text):
    """Each flag, with its choices."""
    found = {}
    for letter, flag, value in re.findall(r"^  (?:(-\w),| {3}) (--\S+) (\S*)", text, re.MULTILINE):
        listed = re.match(r"[a-z]\S*", value) or re.search(rf"(?<=\[{flag} )[a-z][\w|-]*", text)
        found |= dict.fromkeys(filter(None, (letter, flag)), listed[0].split("|") if listed else [])
    return found


def commands():
    for name, text in helps().items():
        yield f"command {name}"
        for flag, choices in options_in(text).items():
            yield from (f"command {name} {flag} {choice}".strip() for choice in ("", *choices))


def make_trace():
    """From a fixed recording of docs/examples, so that timing decides no key."""
    recorded = gzip.decompress((ROOT / "tests/data/examples.jsonl.gz").read_bytes())
    Path("examples.jsonl").write_bytes(recorded + b"a line to skip\n")
    record_python(LOADER, options=["--run=loader"])
    cli("import", "examples.jsonl")


def sql_views():
    make_trace()
    for name in column("SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB '[^_]*'"):
        for field in column("SELECT name FROM pragma_table_info(?)", name):
            yield f"sql {name}.{field}"


def key_paths(found, path=""):
    if isinstance(found, list):
        for item in found:
            yield from key_paths(item, f"{path}[]")
    elif isinstance(found, dict):
        is_users = path.rpartition(".")[2] in USERS_KEYS
        for key, item in found.items():
            if not is_users:
                yield f"{path}.{key}"
            if not is_users or path == ".timelines":
                yield from key_paths(item, f"{path}.{'*' if is_users else key}")


def json_keys():
    make_trace()
    for name, text in helps().items():
        options = options_in(text)
        if "--format" not in options or "SOURCE" not in text:
            continue
        for shown in (name, *(f"{name} --show={table}" for table in options.get("--show", []))):
            for words in INVOCATIONS.get(shown, INVOCATIONS.get(name, [[]])):
                found = view(*shown.split(), "trace.db", *words)
                yield from (f"json {shown} {path}" for path in key_paths(found))
    yield from (f"json doctor {path}" for path in key_paths(view("doctor", "no-such-channel")))
    yield from (f"json export {path}" for path in key_paths(exported("trace.db")))


PARTS = {
    "symbol": symbols,
    "c": declarations,
    "python": python_names,
    "command": commands,
    "sql": sql_views,
    "json": json_keys,
}


def main():
    pinned = set(PINS.read_text().splitlines())
    found = set()
    for part in PARTS.values():
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            found.update(part())
    PINS.write_text("".join(f"{line}\n" for line in sorted(pinned | found)))
    print(f"added {len(found - pinned)} lines to {PINS.relative_to(ROOT)}")
    for line in sorted(pinned - found):
        print(f"gone, but still pinned: {line}")


if __name__ == "__main__":
    main()
