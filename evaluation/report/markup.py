"""HTML from the templates. Jinja escapes every value, so a user's text stays text."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from anvil.images import Image, encode_png
from anvil.messages import Notice

TEMPLATES = Path(__file__).with_name("templates")
ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: value.text if isinstance(value, Notice) else value,
)


def block(name: str, *values: object, **options: object) -> Markup:
    """Render the macro `name` of blocks.html with these arguments."""
    return Markup(getattr(ENVIRONMENT.get_template("blocks.html").module, name)(*values, **options))


def data_uri(image: Image) -> str:
    return "data:image/png;base64," + base64.b64encode(encode_png(image)).decode()
