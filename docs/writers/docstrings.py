"""Docstrings as Markdown: paragraphs, and a list for each section such as `Args:`."""

import re
import textwrap

from .markdown import bullet, code, escaped, wrapped

_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises):\n((?:\n*    .*)+)", re.MULTILINE)
_SECTIONS_WITH_NAMES = {"Args": "Arguments", "Attributes": "Attributes"}


def first_sentence(docstring: str) -> str:
    paragraph = " ".join(docstring.partition("\n\n")[0].split())
    return escaped(re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0])


def prose(text: str) -> str:
    """Render paragraphs, lists and indented blocks."""
    return "\n\n".join(_paragraph(block) for block in text.strip("\n").split("\n\n") if block.strip())


def _paragraph(block: str) -> str:
    if block.startswith("    "):
        return block
    opening, *items = re.split(r"^- ", escaped(block), flags=re.MULTILINE)
    parts = [wrapped(opening), "\n".join(map(bullet, items))]
    return "\n\n".join(part for part in parts if part)


def _entries(body: str) -> dict[str, str]:
    """Return the text of each entry of a section, under its name or its names with commas."""
    entries = {}
    for entry in re.split(r"\n(?=\S)", textwrap.dedent(body).strip()):
        names, _, text = entry.partition(":")
        first_line, _, rest = text.partition("\n")
        entries[names] = f"{first_line.strip()}\n{textwrap.dedent(rest)}"
    return entries


def attributes(docstring: str) -> dict[str, str]:
    """Return what the section `Attributes:` says of each name, on one line."""
    body = dict(_SECTION.findall(docstring)).get("Attributes")
    entries = _entries(body) if body else {}
    return {name: escaped(" ".join(text.split())) for name, text in entries.items()}


def list_item(label: str, text: str) -> str:
    """Render an entry of a list. All that follows its first paragraph is indented beneath it."""
    if not text.strip():
        return bullet(label)
    opening, _, rest = rendered(text).partition("\n\n")
    item = bullet(f"{label}: {opening}")
    return f"{item}\n\n{textwrap.indent(rest, '  ')}\n" if rest else item


def _section(title: str, body: str) -> str:
    if title not in _SECTIONS_WITH_NAMES:
        return f"**{title}**\n\n{prose(textwrap.dedent(body))}"
    items = [list_item(", ".join(map(code, names.split(", "))), text) for names, text in _entries(body).items()]
    return f"**{_SECTIONS_WITH_NAMES[title]}**\n\n" + "\n".join(items).rstrip()


def rendered(docstring: str) -> str:
    """Render a whole docstring, as `inspect.getdoc` gives it."""
    blocks = []
    position = 0
    for section in _SECTION.finditer(docstring):
        blocks.append(prose(docstring[position : section.start()]))
        blocks.append(_section(*section.groups()))
        position = section.end()
    blocks.append(prose(docstring[position:]))
    return "\n\n".join(block for block in blocks if block)
