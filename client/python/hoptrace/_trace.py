"""Reads traces, by running the bundled program."""

import errno
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from hoptrace._program import PROGRAM, check, flags

if TYPE_CHECKING:
    from typing_extensions import Unpack

Row = dict[str, Any]


class Filters(TypedDict, total=False):
    run: str | None
    stage: str | None
    since: int | str | None
    until: int | str | None
    no_align: bool | None


class Selection(Filters, total=False):
    request: object


class Listing(Selection, total=False):
    limit: int | None


class Aggregation(Listing, total=False):
    by: str | None
    percentile: Literal["linear", "rank"] | None


class Ranking(Listing, total=False):
    from_: str | None
    to: str | None


class Comparison(Ranking, total=False):
    by: str | None
    percentile: Literal["linear", "rank"] | None
    runs: str | None


Pairs = Iterable[tuple[str, str]]


def _pair_flags(pairs: Pairs) -> list[str]:
    return [f"--pair={opener}:{closer}" for opener, closer in pairs]


def _listed(names: Iterable[str] | None) -> str | None:
    return names if names is None or isinstance(names, str) else ",".join(names)


class Trace:
    """One or more traces or files of JSON Lines. Keywords are the command line's options."""

    def __init__(self, *sources: str | os.PathLike[str]) -> None:
        self.sources = tuple(os.path.abspath(os.path.expanduser(source)) for source in sources)
        for source in self.sources:
            if not os.path.exists(source):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), source)

    def __repr__(self) -> str:
        return f"hoptrace.open({', '.join(map(repr, self.sources))})"

    def _run(self, command: str, options: list[str], *operands: str) -> Any:
        # Imported here, so that a worker that only records does not pay for them.
        import json
        import subprocess

        arguments = [PROGRAM, command, *options, "--", *self.sources, *operands]
        if command not in ("export", "html", "merge"):
            arguments.insert(2, "--format=json")
        result = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        check(result.returncode, result.stderr, stacklevel=3)
        return json.loads(result.stdout or "null")

    def report(
        self, *, pairs: Pairs = (), timelines: bool = True, **options: "Unpack[Aggregation]"
    ) -> Row:
        """Everything, as one dict."""
        extra = _pair_flags(pairs) + ([] if timelines else ["--no-timelines"])
        return cast(Row, self._run("report", flags(options) + extra))

    def info(self, **options: "Unpack[Selection]") -> Row:
        """Runs, processes, counts and losses, as one dict."""
        return cast(Row, self._run("info", flags(options)))

    def requests(self, **options: "Unpack[Ranking]") -> list[Row]:
        """Requests, slowest first."""
        return cast(list[Row], self._run("requests", flags(options)))

    def why(
        self, *, show: str | None = None, pairs: Pairs = (), **options: "Unpack[Ranking]"
    ) -> list[Row]:
        """The parts of the critical paths; or with `show`, the findings, a path and more."""
        return cast(
            list[Row], self._run("why", flags({"show": show, **options}) + _pair_flags(pairs))
        )

    def diff(self, *, pairs: Pairs = (), **options: "Unpack[Comparison]") -> list[Row]:
        """The changes from the first of two sources or runs to the second."""
        return cast(list[Row], self._run("diff", flags(options) + _pair_flags(pairs)))

    def timeline(self, request: object, **options: "Unpack[Filters]") -> list[Row]:
        """One request's events and spans, in time order."""
        return cast(list[Row], self._run("timeline", flags({"request": request, **options})))

    def stages(self, *, pairs: Pairs = (), **options: "Unpack[Aggregation]") -> list[Row]:
        """Intervals within each stage."""
        return cast(list[Row], self._run("stages", flags(options) + _pair_flags(pairs)))

    def hops(self, **options: "Unpack[Aggregation]") -> list[Row]:
        """Latencies between stages."""
        return cast(list[Row], self._run("hops", flags(options)))

    def spans(self, **options: "Unpack[Aggregation]") -> list[Row]:
        """Spans by stage and name."""
        return cast(list[Row], self._run("spans", flags(options)))

    def loader(
        self, *, show: str | None = None, by: str | None = None, **options: "Unpack[Selection]"
    ) -> list[Row]:
        """Data loaders by rank; or with `show`, their workers, stragglers or steps."""
        return cast(list[Row], self._run("loader", flags({"show": show, "by": by, **options})))

    def rtf(
        self,
        *,
        names: Iterable[str] | None = None,
        show: str | None = None,
        by: str | None = None,
        **options: "Unpack[Listing]",
    ) -> list[Row]:
        """Real-time factors by stage; or with ``show="requests"``, for each request."""
        more = {"names": _listed(names), "show": show, "by": by}
        return cast(list[Row], self._run("rtf", flags({**more, **options})))

    def frames(
        self,
        *,
        warmup: int | None = None,
        show: str | None = None,
        **options: "Unpack[Aggregation]",
    ) -> list[Row]:
        """The phases of video frames; or with `show`, the summary, each frame or one-off spans."""
        more = {"warmup": warmup, "show": show}
        return cast(list[Row], self._run("frames", flags({**more, **options})))

    def workload(self, *, show: str | None = None, **options: "Unpack[Aggregation]") -> list[Row]:
        """The overall summary; with `request`, its fields by stage; or the table in `show`."""
        return cast(list[Row], self._run("workload", flags({"show": show, **options})))

    def pools(self, *, show: str | None = None, **options: "Unpack[Listing]") -> list[Row]:
        """Token pools with their peaks; or with `show`, schedulers, a series or usage lines."""
        return cast(list[Row], self._run("pools", flags({"show": show, **options})))

    def sql(self, query: str, **options: "Unpack[Listing]") -> list[Row]:
        """The rows of a read-only query."""
        return cast(list[Row], self._run("sql", flags(options), query))

    def export(
        self,
        out: str | os.PathLike[str],
        *,
        to: Literal["jsonl", "perfetto", "otlp", "otlp-proto", "prometheus"] = "jsonl",
        names: Iterable[str] | None = None,
        **options: "Unpack[Selection]",
    ) -> None:
        """Writes the events, spans and gauges to a file, or their metrics."""
        more = {"to": to, "out": os.path.abspath(out), "names": _listed(names)}
        self._run("export", flags({**more, **options}))

    def html(
        self,
        out: str | os.PathLike[str],
        *,
        from_: str | None = None,
        to: str | None = None,
        **options: "Unpack[Selection]",
    ) -> None:
        """Writes the page."""
        self._run("html", flags({"out": os.path.abspath(out), "from": from_, "to": to, **options}))

    def merge(self, out: str | os.PathLike[str], *, no_align: bool = False) -> "Trace":
        """Adds the sources to a trace, with their clocks aligned, and opens that."""
        self._run(
            "merge", flags({"output": os.path.abspath(out), "no_align": no_align, "quiet": True})
        )
        return Trace(out)


def open(source: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Trace:
    """Opens traces, files of JSON Lines, or folders with ``trace.db`` or ``events_*.jsonl``."""
    return Trace(source, *more)
