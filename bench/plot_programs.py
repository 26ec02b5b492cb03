#!/usr/bin/env python3
"""Prints docs/images/programs.svg, from the figures that docs/performance.md gives for ferry-run."""

# What runs, its time in ms under ferry-run, and how many times as fast that is.
ROWS = [
    ("PyTorch: .cpu() of 512 MiB", 25.0, 17.5),
    ("PyTorch: a 2 GB model to the GPU", 66.3, 4.9),
    ("cudaMemcpy: 512 MiB up", 10.5, 8.0),
    ("cudaMemcpy: 512 MiB down", 10.7, 5.1),
    ("Vector add, with its transfers", 4.4, 6.2),
]
LEFT, TOP, ROW_HEIGHT, LONGEST_BAR = 240, 44, 48, 420


def bar(y: int, width: float, colour: str, label: str) -> None:
    print(f'<rect x="{LEFT}" y="{y}" width="{width:.1f}" height="16" fill="{colour}"/>')
    print(f'<text x="{LEFT + width + 6:.1f}" y="{y + 13}">{label}</text>')


def main() -> None:
    scale = LONGEST_BAR / max(time * gain for _, time, gain in ROWS)
    height = TOP + len(ROWS) * ROW_HEIGHT
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 {height}"')
    print(' font-family="sans-serif" font-size="13" fill="#24292f">')
    print('<rect width="100%" height="100%" fill="white"/>')
    print('<text x="410" y="24" text-anchor="middle">Unchanged programs on one H200. Shorter is faster.</text>')
    for row, (name, time, gain) in enumerate(ROWS):
        y = TOP + row * ROW_HEIGHT
        print(f'<text x="{LEFT - 10}" y="{y + 22}" text-anchor="end">{name}</text>')
        bar(y, time * gain * scale, "#cf222e", f"{time * gain:.0f} ms without ferry")
        bar(y + 18, time * scale, "#0969da", f"{time} ms under ferry-run: {gain} times as fast")
    print("</svg>")


if __name__ == "__main__":
    main()
