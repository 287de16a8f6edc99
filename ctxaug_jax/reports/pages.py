"""Self-contained HTML pages: pictures are embedded, and every value is escaped."""

import base64
import io
from functools import cache
from typing import Any

import jinja2
import numpy as np
import PIL.Image
from jaxtyping import UInt8


def render_page(template: str, **values: Any) -> bytes:
    """Fill one of `templates/`. In it, the filter `embed` turns an image into a `src`."""
    return _environment().get_template(template).render(values).encode(errors="replace")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ctxaug_jax.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["embed"] = _embed
    environment.filters["thousands"] = "{:,}".format
    return environment


def _embed(image: UInt8[np.ndarray, "height width channels"]) -> str:
    kind = "png" if image.shape[2] == 4 else "jpeg"
    encoded = io.BytesIO()
    PIL.Image.fromarray(image).save(encoded, kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
