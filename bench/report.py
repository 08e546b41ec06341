#!/usr/bin/env python3
"""Turns the figures that bench/run.sh gathers into a table of targets and a chart: bench/report.py FIGURES CHART.svg"""

import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

Figures = dict[str, float]

MICROSECONDS = {"ns": 1e-3, "µs": 1, "ms": 1e3, "s": 1e6}
# A title, a unit, and each bar's label and figure.
PANELS = [
    ("Cold install of the benchmark skills (less is better)", "ms", {
        "cp -r": "acme.copy", "Sealpack": "acme.install", "gh skill": "gh", "skills add": "skills"}),
    ("Checking what is installed (less is better)", "ms", {"Sealpack": "acme.doctor", "apm audit": "apm"}),
    ("Metadata requests a second (more is better)", "", {
        "nginx, one worker": "metadata.nginx", "Sealpack": "metadata.public", "Verdaccio": "metadata.verdaccio"}),
    ("Publishes a second (more is better)", "", {"Sealpack": "publishes", "Verdaccio": "publishes.verdaccio"}),
]


class Target(NamedTuple):
    work: str
    measured: float
    sign: str
    bound: float
    unit: str

    def is_met(self) -> bool:
        return self.measured <= self.bound if self.sign == "<=" else self.measured >= self.bound


def read(text: str) -> Figures:
    """The shell scripts record `NAME=VALUE`. The lines of guard.rs and scan.py are read as they are printed."""
    figures = {name: float(value) for name, value in re.findall(r"^([\w.-]+)=(\S+)$", text, re.MULTILINE)}
    for label, value, unit in re.findall(r"^(.+?) +median +([\d.]+)(\w+)", text, re.MULTILINE):
        figures[label] = float(value) * MICROSECONDS[unit]
    for name, pattern in (("scan.rate", r"at ([\d.]+) MB/CPU s"), ("scan.small", r"one small skill: ([\d.]+) ms")):
        if found := re.search(pattern, text):
            figures[name] = float(found[1])
    return figures


def client(figures: Figures) -> Iterator[Target]:
    install, copy = figures["acme.install"], figures["acme.copy"]
    yield Target("Cold install", install / copy, "<=", 3, "x the time of cp -r")
    yield Target("Cold install", figures["gh"] / install, ">=", 2, "x as fast as gh skill")
    yield Target("Cold install", figures["skills"] / install, ">=", 20, "x as fast as skills add")
    yield Target("Cold install, 50 ms away", figures["round-trips"], "<=", 5, "round trips more")
    for work, name in (("doctor", "acme.doctor"), ("sync, nothing to do", "acme.sync")):
        yield Target(work, figures[name] / copy, "<=", 1, "x the time of cp -r")
        yield Target(work, figures["apm"] / figures[name], ">=", 100, "x as fast as apm audit")
    for work, name in (("a unit at the size limit", "limit"), ("1,000 units", "units-1000")):
        yield Target(f"Client, {work}", figures[f"{name}.memory"], "<=", 250, "MB")


def registry(figures: Figures) -> Iterator[Target]:
    for paths in ("metadata", "archives"):
        for caller, label in (("public", "public"), ("token", "with a token")):
            work, rate = f"{paths.capitalize()}, {label}", figures[f"{paths}.{caller}"]
            yield Target(work, rate / figures[f"{paths}.nginx"], ">=", 0.7, "x the rate of nginx")
            yield Target(work, rate / figures[f"{paths}.verdaccio"], ">=", 25, "x the rate of Verdaccio")
    publishing = figures["publishes"] / figures["publishes.verdaccio"]
    yield Target("Publishing", publishing, ">=", 2, "x the rate of Verdaccio")
    yield Target("Registry, start", figures["start"], "<=", 100, "ms")
    yield Target("Registry, idle", figures["idle"], "<=", 25, "MB")


def guard_and_scanner(figures: Figures) -> Iterator[Target]:
    def slowest(prefix: str) -> float:
        return max(value for name, value in figures.items() if name.startswith(prefix))

    yield Target("Guard, the slowest rule", slowest("rule "), "<=", 2, "µs")
    for size in (100, 100_000):
        added = figures[f"call of {size} bytes, guarded"] - figures[f"call of {size} bytes, direct"]
        yield Target(f"Guard, a call of {size:,} bytes", added, "<=", 100, "µs more")
    yield Target("Guard, the slowest hook", slowest("hook, ") / 1000, "<=", 5, "ms")
    yield Target("Guard, the sandbox", slowest("sandbox, ") / 1000, "<=", 20, "ms")
    if "scan.rate" in figures:
        yield Target("Scanner, the corpus", figures["scan.rate"], ">=", 100, "MB a CPU second")
        yield Target("Scanner, one small skill", figures["scan.small"], "<=", 10, "ms")


def chart(figures: Figures) -> str:
    """Bars to scale within each panel, in mid-tones that show on a light page and on a dark one."""
    parts, y = [], 0
    for title, unit, bars in PANELS:
        y += 24
        parts.append(f'<text x="8" y="{y}" font-weight="600">{escape(title)}</text>')
        longest = max(figures[name] for name in bars.values())
        for label, name in bars.items():
            y, width = y + 22, max(figures[name] / longest * 400, 1)
            ours = ' fill="#1f8f7a" font-weight="600"' if label == "Sealpack" else ""
            parts.append(
                f'<g{ours}><text x="136" y="{y}" text-anchor="end">{escape(label)}</text>'
                f'<rect x="144" y="{y - 12}" width="{width:.1f}" height="15" rx="2" opacity="{1 if ours else 0.5}"/>'
                f'<text x="{width + 150:.1f}" y="{y}">{figures[name]:,.0f} {unit}</text></g>'
            )
        y += 12
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="630" height="{y}" viewBox="0 0 630 {y}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="13" fill="#767c85">'
    )
    return "\n".join([opening, "<title>Sealpack beside its peers</title>", *parts, "</svg>\n"])


def main() -> None:
    figures = read(Path(sys.argv[1]).read_text())
    print(f"{'Work':<34} {'Measured':>8} {'Target':>8}")
    for target in (*client(figures), *registry(figures), *guard_and_scanner(figures)):
        bound, verdict = f"{target.sign} {target.bound:g}", "met" if target.is_met() else "NOT MET"
        print(f"{target.work:<34} {target.measured:8.2f} {bound:>8} {target.unit:<24} {verdict}")
    Path(sys.argv[2]).write_text(chart(figures))


if __name__ == "__main__":
    main()
