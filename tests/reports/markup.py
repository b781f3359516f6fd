"""Read HTML back as a tree, with the standard library's parser."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

_VOID = {"meta", "wbr"}


@dataclass
class Node:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def text(self):
        parts = (child if isinstance(child, str) else child.text for child in self.children)
        return "".join(parts)

    def all(self, tag=None, class_=None):
        found = []
        for child in self.children:
            if isinstance(child, Node):
                classes = child.attributes.get("class", "").split()
                if tag in (None, child.tag) and class_ in (None, *classes):
                    found.append(child)
                found += child.all(tag, class_)
        return found

    def one(self, tag=None, class_=None):
        (node,) = self.all(tag, class_)
        return node

    def section(self, words):
        (node,) = [
            section
            for section in self.all("section")
            if any(words in heading.text for heading in section.all("h2"))
        ]
        return node

    def rows(self):
        """The cells of each table row, by the row's name."""
        rows = [row for body in self.all("tbody") for row in body.all("tr")]
        return {row.one("th").text: [cell.text for cell in row.all("td")] for row in rows}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Node("", {})]

    def handle_starttag(self, tag, attributes):
        node = Node(tag, dict(attributes))
        self.open[-1].children.append(node)
        if tag not in _VOID:
            self.open.append(node)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    (root,) = parser.open
    return root
