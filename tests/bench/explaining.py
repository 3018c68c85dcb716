"""`why` and `html` at 10 M events, beside what the Python views would need for plain tables."""

import shlex
import shutil
from statistics import median

import synthetic
from harness import HOPTRACE, Result, fresh, run

MILLIONS = 10


def write_trace(folder, trace):
    """Returns the folder of the last million, for the Python views."""
    events = folder / "events"
    for million in range(MILLIONS):
        shutil.rmtree(events, ignore_errors=True)
        synthetic.write_events(events, 1_000_000, part=million)
        run(HOPTRACE, "import", "-q", events, "-o", trace)
    return events


def explaining(folder, options):
    trace, page = fresh(folder / "large.db"), folder / "report.html"
    events = write_trace(folder, trace)
    commands = {"why": ["why", trace], "html": ["html", trace, "-o", page]}
    runs = {name: [] for name in [*commands, "python"]}
    for _ in range(options.rounds):
        for name, words in commands.items():
            runs[name].append(run(HOPTRACE, *words))
        if options.python_views:
            runs["python"].append(run(*shlex.split(options.python_views), events))
    for name in commands:
        ours = median(done.seconds for done in runs[name])
        result = Result(
            f"{name}, 10 M events", f"{ours:.2f} s", "needs --python-views", "", "<= 1/8"
        )
        if options.python_views:
            theirs = MILLIONS * median(done.seconds for done in runs["python"])
            result.peer, result.ratio = f"Python, scaled {theirs:.0f} s", f"1/{theirs / ours:.1f}"
            result.met = 8 * ours <= theirs
        yield result
        peak = max(done.peak_mib for done in runs[name])
        yield Result("... its peak", f"{peak:.0f} MiB", target="< 500 MiB", met=peak < 500)
    size = page.stat().st_size / 1e6
    yield Result("... the page's size", f"{size:.1f} MB", target="< 10 MB", met=size < 10)
    seconds = time_to_open(page, options.rounds)
    yield Result("... open in Chromium", f"{seconds:.2f} s", target="<= 2 s", met=seconds <= 2)


def time_to_open(page, rounds):
    """From navigation until the first frame after the page has drawn itself."""
    from playwright.sync_api import sync_playwright

    painted = """new Promise(done =>
        requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""
    times_ms = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        for _ in range(rounds):
            tab = browser.new_page()
            tab.goto(page.as_uri())
            tab.wait_for_selector(".latency")
            times_ms.append(tab.evaluate(painted))
            tab.close()
    return median(times_ms) / 1e3
