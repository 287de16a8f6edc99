"""Parsing XML safely, and its elements as plain values that can be written again."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import MAX_DEPTH, read_limited


class Tag(NamedTuple):
    """An element that is kept as it came. It is smaller than an `Element`, and can't be changed."""

    name: str
    text: str = ""
    attributes: tuple[tuple[str, str], ...] = ()
    children: tuple["Tag", ...] = ()

    @classmethod
    def of(cls, element: Element, depth: int = 0) -> "Tag":
        if depth > MAX_DEPTH:
            raise CtxaugError(f"<{element.tag}> is nested over the limit of {MAX_DEPTH} levels.")
        children = tuple(cls.of(child, depth + 1) for child in element)
        return cls(element.tag, (element.text or "").strip(), tuple(element.items()), children)

    def to_element(self) -> Element:
        element = Element(self.name, dict(self.attributes))
        element.text = self.text or None
        element.extend([child.to_element() for child in self.children])
        return element


def read_xml(path: Path, kind: str = "XML") -> Element:
    """The root element, without namespaces. `kind` picks the limit on the file's size."""
    try:
        document = fromstring(read_limited(path, kind).lstrip(b" \t\r\n"))
    except (ParseError, ValueError, LookupError) as error:
        raise CtxaugError(f"{path} is not valid XML: {error}.") from error
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2]
    return document


def text_at(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
