"""What all HTML shares: templates that escape users' text, and pictures held in the page."""

import base64
import io
from typing import Any

import jinja2
import numpy as np

from tfgalve.png import as_png
from tfgalve.text import percent


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfgalve"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "share": _share, "count": "{:,}".format}
    environment.filters |= {"png": _png, "svg": _svg}
    return environment.get_template(f"{template}.html.jinja").render(**values)


def _share(part: float, whole: float = 1, digits: int = 1) -> str:
    return f"{part / whole:.{digits}%}" if whole else "no evidence"


def _png(picture: np.ndarray | bytes) -> str:
    return _data_url("image/png", picture if isinstance(picture, bytes) else as_png(picture))


def _svg(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _data_url(kind: str, contents: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"
