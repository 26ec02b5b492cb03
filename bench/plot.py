#!/usr/bin/env python3
"""Draws bandwidth against size, for ferry, the driver and pinned memory, from the benchmark's JSON."""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

Row = dict[str, float]

SERIES = [
    ("pinned", "driver, pinned memory", "#8c959f"),
    ("ferry", "ferry, std::vector", "#0969da"),
    ("driver", "driver, std::vector", "#cf222e"),
]
TICKS = {10: "1 KiB", 15: "32 KiB", 20: "1 MiB", 25: "32 MiB", 30: "1 GiB"}
LEFT, TOP, WIDTH, HEIGHT, GAP = 50, 36, 340, 220, 60


def speed(row: Row, series: str) -> float:
    return row["bytes"] / row[f"{series}_us"] / 1000


def text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#24292f") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(rows: list[Row], title: str, left: int, ceiling: int) -> Iterator[str]:
    def x_of(power: float) -> float:
        return left + (power - min(TICKS)) / (max(TICKS) - min(TICKS)) * WIDTH

    def y_of(gigabytes: float) -> float:
        return TOP + HEIGHT - gigabytes / ceiling * HEIGHT

    yield text(left + WIDTH / 2, TOP - 14, title)
    for level in range(0, ceiling + 1, 10):
        yield f'<path d="M{left} {y_of(level):.0f}h{WIDTH}" stroke="#d8dee4"/>'
        yield text(left - 8, y_of(level) + 4, level, "end")
    for power, label in TICKS.items():
        yield text(x_of(power), TOP + HEIGHT + 18, label)
    shown = [row for row in rows if row["bytes"] >= 2 ** min(TICKS)]
    for index, (series, label, colour) in enumerate(SERIES):
        points = " ".join(f"{x_of(math.log2(row['bytes'])):.1f},{y_of(speed(row, series)):.1f}" for row in shown)
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>'
        yield text(left + 4, TOP + 16 + 16 * index, label, "start", colour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="written by ferry_bench --benchmark_out")
    parser.add_argument("picture", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    try:
        results = json.loads(arguments.results.read_text())
        gpu, runs = results["context"]["gpu"], results["benchmarks"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{arguments.results} is not the benchmark's JSON: {error}")
    up, down = ([run for run in runs if run["name"].startswith(f"pageable/{way}/")] for way in ("up", "down"))
    if not up or not down:
        sys.exit(f"{arguments.results} lacks the rows pageable/up and pageable/down")

    ceiling = 10 * math.ceil(max(speed(row, series) for row in up + down for series, _, _ in SERIES) / 10)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {LEFT + 2 * WIDTH + GAP + 30} {TOP + HEIGHT + 30}"'
        ' font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>',
        *panel(up, f"To the {gpu}, GB/s", LEFT, ceiling),
        *panel(down, f"From the {gpu}, GB/s", LEFT + WIDTH + GAP, ceiling),
        "</svg>\n",
    ]
    arguments.picture.write_text("\n".join(lines))


if __name__ == "__main__":
    main()
