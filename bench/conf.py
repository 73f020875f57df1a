"""Reads and changes a configuration folder's files, and finds ports to name in them."""

from __future__ import annotations

import socket
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

RM = "yarn.resourcemanager."


def rm_address(conf: Path, key: str) -> str:
    """`key` is what follows the RM's prefix, such as `webapp.address`."""
    rows = ElementTree.parse(conf / "yarn-site.xml").iter("property")
    return {row.findtext("name"): row.findtext("value", "") for row in rows}[RM + key]


def set_keys(conf: Path, values: dict[str, str], file: str = "yarn-site.xml") -> None:
    """Makes the file if it is not there."""
    path = conf / file
    rows = ElementTree.parse(path).getroot() if path.exists() else ElementTree.Element("configuration")
    rows[:] = [row for row in rows if row.findtext("name") not in values]
    for key, value in values.items():
        row = ElementTree.SubElement(rows, "property")
        ElementTree.SubElement(row, "name").text = key
        ElementTree.SubElement(row, "value").text = value
    ElementTree.ElementTree(rows).write(path)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
