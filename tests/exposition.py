"""Reads Prometheus's text format, strictly."""

import re
import urllib.request

from product import cli

LABEL = r'(\w+)="((?:[^"\\\n]|\\[\\"n])+)"'
SAMPLE = re.compile(rf"([a-z_:0-9]+)(?:\{{((?:{LABEL},?)+)\}})? (\S+)")
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Metrics(dict):
    """From a name and its sorted labels to a value."""

    def __init__(self, text):
        self.types = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.MULTILINE))
        assert text.endswith("\n")
        for line in text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, *_, value = SAMPLE.fullmatch(line).groups()
                pairs = ((key, unescape(text)) for key, text in re.findall(LABEL, labels or ""))
                key = name, tuple(sorted(pairs))
                assert key not in self
                self[key] = float(value)

    def of(self, metric, /, **labels):
        """None if there is no series with exactly those labels."""
        return self.get((metric, tuple(sorted((key, str(text)) for key, text in labels.items()))))

    def total(self, metric):
        return sum(value for (name, _), value in self.items() if name == metric)

    def series(self, metric):
        return [dict(labels) for name, labels in self if name == metric]

    def counters(self):
        return {key: value for key, value in self.items() if self.types.get(key[0]) != "gauge"}


def unescape(text):
    return re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), text)


def fetch(url):
    with DIRECT.open(url, timeout=60) as response:
        return response.read().decode()


def export(*words):
    return Metrics(cli("export", *words, "--to=prometheus").stdout)
