"""Pictures drawn in text."""

import numpy as np

SHADES = np.array(list(" ░▒▓█"))
WIDTH = 26


def side_by_side(images: np.ndarray, captions: list[list[str]]) -> str:
    """uint8 images in a row, each above its lines of caption."""
    columns = [[*_lines(image), *caption] for image, caption in zip(images, captions, strict=True)]
    rows = zip(*columns, strict=True)
    return "\n".join(" ".join(cell.ljust(WIDTH) for cell in row).rstrip() for row in rows)


def _lines(image: np.ndarray) -> list[str]:
    # A character is twice as tall as it is wide.
    rows, columns = (
        np.linspace(0, side - 1, count + 2)[1:-1].round().astype(int)
        for side, count in zip(image.shape, (WIDTH // 2, WIDTH), strict=False)
    )
    grey = image.mean(-1)[rows][:, columns]
    shades = np.ceil(grey / max(grey.max(), 1) * (len(SHADES) - 1) - 0.3).astype(int)
    return ["".join(line) for line in SHADES[shades]]
