"""Draws ratios as bars."""

COLOURS = ["#1f6fb2", "#e08a1e"]
LEFT, WIDTH, TOP, ROW = 110, 480, 50, 30


def bars(title: str, series: dict[str, dict[str, float]]) -> str:
    """An SVG picture with a group of bars for each name, and a line at 1."""
    names = list(next(iter(series.values())))
    scale = WIDTH / max(1.1, *(ratio for ratios in series.values() for ratio in ratios.values()))
    bottom = TOP + ROW * len(names)
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="10" y="20" font-size="14">{title}</text>',
        f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom}" stroke="#555" stroke-dasharray="4"/>',
        f'<text x="{LEFT + scale - 3:.0f}" y="{bottom + 14}">1</text>',
    ]
    for row, name in enumerate(names):
        shapes.append(f'<text x="{LEFT - 8}" y="{TOP + ROW * row + 16}" text-anchor="end">{name}</text>')
    for index, (label, ratios) in enumerate(series.items()):
        shapes.append(f'<text x="{LEFT + 80 * index}" y="40" fill="{COLOURS[index]}">&#9632; {label}</text>')
        for row, name in enumerate(names):
            y, length = TOP + ROW * row + 12 * index, ratios[name] * scale
            shapes.append(
                f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="11" fill="{COLOURS[index]}"/>'
            )
            shapes.append(f'<text x="{LEFT + length + 4:.0f}" y="{y + 10}">{ratios[name]:.2f}</text>')
    size = f'width="{LEFT + WIDTH + 50}" height="{bottom + 24}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, *shapes, "</svg>\n"])
