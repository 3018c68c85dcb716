"""The page in headless Chromium, as a file and served live."""

import json
import re
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from exposition import DIRECT, fetch
from metrics_sample import everything
from product import (
    HOPTRACE,
    PATIENCE_S,
    ROOT,
    cli,
    event,
    record,
    record_python,
    span,
    strict_json,
    view,
    wait_until,
    write_events,
    write_script,
)

HOSTILE = "</script><!--<script><img src=x onerror=\"document.title='taken'\">&amp; @DATA@"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium")


@pytest.fixture
def visit(browser):
    """Any error in the page, and any request for another address, fails the test."""
    problems, pages = [], []

    def visit(address="report.html", **options):
        url = address if "://" in address else f"{Path.cwd().as_uri()}/{address}"
        page = browser.new_page(viewport={"width": 1280, "height": 900}, **options)
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda note: "404" in note.text or problems.append(note.text))
        home = url.split("#")[0]
        page.on("request", lambda asked: asked.url.startswith(home) or problems.append(asked.url))
        page.goto(url)
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not problems


def write_page(source, *options):
    cli("html", source, "-o", "report.html", *options)
    text = Path("report.html").read_text("utf-8")
    return strict_json(re.search(r'type="application/json">(.*?)</script>', text, re.S)[1])


def served_request(number, work_ms, stage="model", request=None, name="run"):
    at_ms, more = number * 100, {"request": request or f"r{number}"}
    return [
        event("request_admission", at_ms, "front", **more),
        event("stage_hop_sent", at_ms, "front", to_stage=stage, note=name, **more),
        event("stage_input_received", at_ms + 1, stage, pid=2, from_stage="front", **more),
        span(name, at_ms + 1, work_ms, id=number + 1, stage=stage, pid=2, requests=more.values()),
        event("stage_hop_sent", at_ms + 1 + work_ms, stage, pid=2, to_stage="front", **more),
        event("stage_input_received", at_ms + 3 + work_ms, "front", from_stage=stage, **more),
        event("terminal_response", at_ms + 3 + work_ms, "front", **more),
    ]


def requests(count, slow=(7,)):
    return [
        line for n in range(count) for line in served_request(n, 80 if n in slow else 10 + n % 3)
    ]


def column_of(page, table, place):
    return page.locator(f'[data-table="{table}"] tbody td:nth-child({place})').all_inner_texts()


def test_the_figures_cover_all_and_the_page_says_what_it_embeds():
    cli("import", write_events(requests(3000, slow=(7, 2500))))
    data = write_page("trace.db", "--request=r1234")
    embedded = [request["id"] for request in data["requests"]]
    assert embedded[0] == "r1234"
    assert {"r7", "r2500"} < set(embedded)
    assert len(set(embedded)) == len(embedded) < 1000
    assert f"draw on all 3,000 requests, and this page embeds {len(embedded)}:" in data["embedded"]
    for key, command in (("hop_breakdown", "hops"), ("span_breakdown", "spans")):
        assert data["report"][key] == view(command, "trace.db")
        assert {sum(row["counts"]) for row in data["histograms"][key]["rows"]} == {3000}
    assert data["findings"] == view("why", "trace.db", "--show=findings")
    assert max(data["latency"]["max_ms"]) == 83
    for request in data["requests"]:
        assert sum(request["times"].values()) == request["duration_ms"]


def test_long_requests_keep_the_file_small():
    note = {"note": "<" * 300}
    events = [event("tick", n, request=f"r{n % 12}", **note) for n in range(24000)]
    data = write_page(write_events(events))
    assert Path("report.html").stat().st_size < 6e6
    assert data["requests"][0]["left_out"] == 500
    assert data["embedded"].endswith("as far as they fit.")


def test_a_page_never_overwrites_its_source():
    cli("import", write_events(requests(2)))
    assert "would overwrite" in cli("html", "trace.db", "-o", "trace.db", status=1).stderr


@pytest.mark.heavy
def test_a_real_pipeline_from_its_findings_to_a_waterfall(visit):
    record(sys.executable, ROOT / "docs/examples/pipeline.py")
    write_page("trace.db")
    page = visit()
    assert (
        page.locator("h1")
        .inner_text()
        .replace("\u00a0", " ")
        .startswith(view("why", "trace.db", "--show=findings")[0]["text"])
    )
    assert page.locator("#pipeline .node").count() == page.locator("#pipeline .edge").count() == 4
    assert page.locator("#processes .filled").count() == 4
    assert "queue_depth" in page.locator("#gauges").inner_text()
    assert "Nothing was dropped" in page.locator("#losses").inner_text()

    slowest = view("requests", "trace.db")[0]["request_id"]
    dots = page.locator(".latency .dot")
    heights = dots.evaluate_all("dots => dots.map(dot => dot.cy.baseVal.value)")
    dots.nth(heights.index(min(heights))).click(force=True)
    assert page.locator("dialog h2").inner_text().split()[0] == slowest
    hops = view("sql", "trace.db", f"SELECT count(*) n FROM hops WHERE request_id = '{slowest}'")
    assert 4 <= page.locator(".waterfall .hop").count() <= hops[0]["n"]
    assert page.locator(".waterfall .critical").count() >= 4


@pytest.mark.heavy
def test_it_works_by_keyboard_alone(visit):
    write_page(write_events(requests(20)))
    page = visit()

    def tab_to(key):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.dataset.key") == key:
                return
        pytest.fail(f"{key} cannot be reached")

    def shown():
        return [
            float(page.locator(".waterfall").get_attribute(f"data-{end}")) for end in ("from", "to")
        ]

    tab_to("latency")
    for key in ["ArrowRight"] * 8 + ["Enter"]:
        page.keyboard.press(key)
    assert page.locator("dialog h2").inner_text().startswith("r7 83.0 ms")
    assert column_of(page, "Critical path", 5)[0] == "work in model (run)"
    assert shown() == [0, 83]
    page.keyboard.press("+")
    assert shown() == [20.75, 62.25]
    page.keyboard.press("ArrowRight")
    assert shown() == pytest.approx([29.05, 70.55])
    page.keyboard.press("0")
    assert shown() == [0, 83]
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.dataset.key") == "latency"

    tab_to("Hops p50_ms")
    page.keyboard.press("Enter")
    assert column_of(page, "Hops", 7) == ["2.00 ms", "1.00 ms"]
    page.keyboard.press("Enter")
    assert column_of(page, "Hops", 7) == ["1.00 ms", "2.00 ms"]


@pytest.mark.heavy
def test_the_wheel_zooms_and_dragging_pans(visit):
    write_page(write_events(requests(20)))
    assert (
        "does not embed none" in visit("report.html#request=none").get_by_role("alert").inner_text()
    )
    page = visit("report.html#request=r7")
    chart = page.locator(".waterfall")
    chart.hover()
    page.mouse.wheel(0, -200)
    page.wait_for_selector(".waterfall:not([data-from='0'])")
    before = float(chart.get_attribute("data-from"))
    page.mouse.down()
    page.mouse.move(500, 300, steps=3)
    assert float(chart.get_attribute("data-from")) > before


@pytest.mark.heavy
def test_names_stay_text(visit):
    events = served_request(0, 5, HOSTILE, HOSTILE, HOSTILE) + served_request(
        1, 5, "__proto__", "constructor"
    )
    events.append({**event(HOSTILE, 1, HOSTILE), "type": "gauge", "value": 1, "request_id": None})
    write_page(write_events({**line, "run_id": HOSTILE} for line in events), "--request", HOSTILE)
    page = visit()
    assert page.locator("dialog h2").text_content().startswith(HOSTILE)
    assert page.title() == f"Run {HOSTILE} · hoptrace"
    for section in ("findings", "requests", "tables", "gauges"):
        assert HOSTILE in page.locator(f"#{section}").text_content()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.heavy
def test_it_follows_the_theme_and_fits_a_phone(visit):
    write_page(write_events(requests(20)))
    page = visit(color_scheme="dark")
    brightness = "parseInt(getComputedStyle(document.body).backgroundColor.slice(4))"
    assert page.evaluate(brightness) < 50
    page.click("#theme")
    assert page.evaluate(brightness) > 200
    page.set_viewport_size({"width": 390, "height": 800})
    wait_until(lambda: page.evaluate("document.documentElement.scrollWidth") == 390)


@pytest.mark.heavy
def test_workloads_and_losses_have_their_sections(visit):
    everything()
    record_python("""
        import os
        for index in range(3):
            with hoptrace.frame(index), hoptrace.span("decode"):
                pass
        for name in ("loader_wait", "loader_step"):
            with hoptrace.span(name, request_id="train/r0/e0/b0"):
                pass
        hoptrace.mark(None)
        hoptrace.span("hung").__enter__()
        os._exit(0)
    """)
    write_page("trace.db")
    page = visit()
    figures = page.locator("#figures").inner_text()
    for text in ("Phases of a frame", "Training processes", "waits for data", "Pools", "Overall"):
        assert text in figures
    assert "full pool usage" in page.locator("#gauges").inner_text()
    assert "Events were lost" in page.locator("#findings").inner_text()
    assert "hung" in page.locator("#losses").inner_text()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("script", "message"),
    [("", "The trace is empty"), ("hoptrace.mark('tick')", "Nothing here has a request id")],
)
def test_a_trace_without_requests_gets_a_message(visit, script, message):
    record_python(script)
    write_page("trace.db")
    assert visit().locator("h1").inner_text().startswith(message)


@pytest.fixture
def site(start):
    def site(*options):
        server = start(HOPTRACE, "serve", "trace.db", "--listen=0", *options)
        return re.search(r"http://\S+/", server.stderr.readline())[0]

    return site


def refusal(url, **headers):
    with pytest.raises(urllib.error.HTTPError) as caught:
        DIRECT.open(urllib.request.Request(url, headers=headers))
    with caught.value:
        return caught.value.code, caught.value.read().decode()


def test_serve_gives_any_request_but_not_to_another_site(site):
    cli("import", write_events(requests(3) + served_request(3, 5, request="a b&c/é")))
    url = site()
    assert json.loads(fetch(url + "request?id=a+b%26c%2F%C3%A9"))["duration_ms"] == 8
    assert refusal(url + "request?id=none")[0] == 404
    assert refusal(url + "data", Host="elsewhere.example")[0] == 403
    assert "NAME[KEY=VALUE" in cli("serve", "trace.db", "--listen=0", "--to=x[", status=2).stderr
    url = site("--no-page")
    assert refusal(url + "data")[0] == refusal(url + "request?id=r0")[0] == 404
    assert "hoptrace_hop_seconds" in fetch(url + "metrics")


@pytest.mark.heavy
def test_the_served_page_follows_a_live_trace(visit, site, collect, worker):
    collect()
    script = """
        import sys
        for line in sys.stdin:
            for number in range(int(line)):
                with hoptrace.span("run", request_id=f"r{line.strip()}-{number}"):
                    pass
            print("on" if hoptrace.enabled() else "off", flush=True)
    """
    python = worker(write_script(script), program=sys.executable)
    page = visit(site())
    assert "still recording" in page.locator("#findings").inner_text()
    assert python.ask(2000)
    page.wait_for_selector("#findings dd:text-is('2,000')")
    embedded = set(page.evaluate("page.data.requests.map(request => request.id)"))
    wanted = next(name for n in range(2000) if (name := f"r2000-{n}") not in embedded)
    page.get_by_label("Request id").fill("unknown")
    page.keyboard.press("Enter")
    page.wait_for_selector("[role=status]:has-text('there is no request')")
    page.get_by_label("Request id").fill(wanted)
    page.keyboard.press("Enter")
    assert page.locator("dialog[open] h2").inner_text().split()[0] == wanted
