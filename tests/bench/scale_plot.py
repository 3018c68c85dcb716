"""Draws time and peak memory against events, on log axes, in colours for a light or dark page."""

import math
from dataclasses import dataclass

GREY, VIEW, EXPORT = "#7d8590", "#3987e5", "#d9722e"
WIDTH, HEIGHT, TOP, LINE = 240, 300, 34, 11


@dataclass
class Panel:
    left: int
    events: list[int]
    ticks: dict[float, str]  # the lowest and the highest bound it

    def x(self, events):
        return self.left + WIDTH * share(events, self.events[0], self.events[-1])

    def y(self, value):
        return TOP + HEIGHT * (1 - share(value, min(self.ticks), max(self.ticks)))

    def curve(self, values):
        return [(self.x(n), self.y(value)) for n, value in zip(self.events, values, strict=True)]


def share(value, low, high):
    return math.log(value / low) / math.log(high / low)


def text(x, y, words, colour=GREY, more=""):
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" fill="{colour}" {more}>{words}</text>'


def line(points, colour, more=""):
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {more}/>'


def draw_axes(panel, title):
    yield text(panel.left, 10, title, more='font-size="13" font-weight="bold"')
    for value, label in panel.ticks.items():
        yield line(panel.curve([value] * len(panel.events)), GREY, 'opacity=".25"')
        yield text(panel.left - 6, panel.y(value), label, more='text-anchor="end"')
    for events in panel.events:
        label = f"{events / 1e6:.0f} M" + " events" * (events == panel.events[-1])
        yield text(panel.x(events), TOP + HEIGHT + 14, label, more='text-anchor="middle"')


def draw_curves(panel, curves, bound_name, bound):
    """Names go down the right edge in the curves' order, moved apart where they would overlap."""
    ranked = sorted({**curves, bound_name: bound}.items(), key=lambda curve: -curve[1][-1])
    label_y = 0
    for place, (name, values) in enumerate(ranked, 1):
        colour = GREY if values is bound else EXPORT if name.startswith("export") else VIEW
        points = panel.curve(values)
        x, y = points[-1]
        label_y = min(max(label_y + LINE, y), TOP + HEIGHT - LINE * (len(ranked) - place))
        yield line(points, colour, 'stroke-dasharray="5 3"' if values is bound else "")
        yield line([(x + 2, y), (x + 20, label_y)], colour, 'opacity=".35"')
        yield text(x + 23, label_y, name, colour)


def draw(events, costs):
    seconds = {name: [cost.seconds for cost in found] for name, found in costs.items()}
    peaks = {name: [cost.peak_mib for cost in found] for name, found in costs.items()}
    start = 2 * max(values[0] for values in seconds.values()) / (events[0] * math.log(events[0]))
    time = Panel(44, events, {10**power: f"{10**power:g} s" for power in range(-2, 4)})
    memory = Panel(474, events, {4**power: f"{4**power} MiB" for power in range(1, 6)})
    parts = [
        *draw_axes(time, "CPU time"),
        *draw_curves(time, seconds, "slope of n log n", [start * n * math.log(n) for n in events]),
        *draw_axes(memory, "Peak memory"),
        *draw_curves(memory, peaks, "1 GiB", [1024] * len(events)),
    ]
    size = f'viewBox="0 0 840 {TOP + HEIGHT + 30}" width="840"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="10">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])
