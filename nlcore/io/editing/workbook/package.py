"""A workbook as the zip archive of XML parts that it is."""

import copy
import io
import posixpath
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat
from zipfile import ZipFile

_DECLARATION = b'<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'


class UncopyableError(Exception):
    """Its argument names something in the workbook that a copy would get wrong."""


def tag_of(element: Element) -> str:
    """The tag without its prefix."""
    return element.tag.rpartition(":")[2]


def children(parent: Element, tag: str) -> list[Element]:
    return [child for child in parent if tag_of(child) == tag]


def descendants(parent: Element, *tags: str) -> list[Element]:
    return [element for element in parent.iter() if tag_of(element) in tags]


def new_element(beside: Element, tag: str, **attributes: str) -> Element:
    """An element in the namespace of another."""
    return Element(beside.tag.removesuffix(tag_of(beside)) + tag, attributes)


def set_children(parent: Element, kept: Iterable[Element]) -> None:
    parent[:] = list(kept)
    if "count" in parent.attrib:
        parent.set("count", str(len(parent)))


def relation_id(element: Element) -> str | None:
    return next((value for key, value in element.items() if key.endswith(":id")), None)


class Relation(NamedTuple):
    kind: str
    """The last word of its type, such as `worksheet`."""
    part: str
    element: Element


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = ZipFile(io.BytesIO(content))
        self._names = {name.lower(): name for name in self._archive.namelist()}
        self._trees: dict[str, Element] = {}

    def read(self, part: str) -> Element:
        """A part's tree. Prefixes are taken as part of the names, since Excel needs each to stay declared."""
        builder = TreeBuilder()
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = builder.start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data
        try:
            with self._archive.open(self._names[part.lower()]) as member:
                parser.ParseFile(member)
        except (KeyError, expat.ExpatError):
            raise UncopyableError(f"a part that is missing or no XML ({part})") from None
        return builder.close()

    def edit(self, part: str) -> Element:
        """A part's tree, whose changes are saved."""
        if part.lower() not in self._trees:
            self._trees[part.lower()] = self.read(part)
        return self._trees[part.lower()]

    def relation_list(self, part: str) -> Element:
        """The element that lists a part's relations. Its changes are saved."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return self.edit(listing) if listing.lower() in self._names else Element("Relationships")

    def relations(self, part: str) -> dict[str, Relation]:
        """What a part refers to, by id. The package's own part is ''."""
        found = {}
        for element in self.relation_list(part):
            target = posixpath.join("/", posixpath.dirname(part), unquote(element.get("Target", "")))
            kind = element.get("Type", "").rpartition("/")[2]
            found[element.get("Id", "")] = Relation(kind, posixpath.normpath(target).lstrip("/"), element)
        return found

    def related(self, part: str, kind: str) -> list[str]:
        return [relation.part for relation in self.relations(part).values() if relation.kind == kind]

    def relation_kinds(self) -> Iterator[str]:
        for name in self._names:
            if name.endswith(".rels"):
                yield from (element.get("Type", "").rpartition("/")[2] for element in self.read(name))

    def saved(self) -> bytes:
        content = io.BytesIO()
        with ZipFile(content, "w") as archive:
            for member in self._archive.infolist():
                tree = self._trees.get(member.filename.lower())
                data = self._archive.read(member) if tree is None else _serialised(tree)
                archive.writestr(copy.copy(member), data)
        return content.getvalue()


def _serialised(tree: Element) -> bytes:
    # A parser would read a bare carriage return as a line feed.
    return _DECLARATION + tostring(tree, "unicode").replace("\r", "&#13;").encode()
