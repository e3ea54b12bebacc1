"""docs/format.md lists every record kind and field that the headers declare."""

import re

from harness import ROOT

HEADERS = "\n".join(path.read_text() for path in sorted(ROOT.glob("common/records*.h")))
ROWS = [
    [cell.strip() for cell in line.split("|")[1:-1]]
    for line in (ROOT / "docs/format.md").read_text().splitlines()
    if line.startswith("| ")
]


def declared_shapes():
    return {
        name: fields.split(", ")
        for name, fields in re.findall(r"\bX\(([a-z_]+), +([a-z_, ]+)\) ?\\?\n", HEADERS)
    }


def declared_kinds():
    pattern = r'\bX\((\d+), +\w+, +"([^"]+)", +(\w+),[^"]*"([^"]*)"\)'
    return {int(id): [name, shape, texts] for id, name, shape, texts in re.findall(pattern, HEADERS)}


def test_every_kind_is_listed_with_its_shape_and_texts():
    listed = {
        int(row[0]): [cell.replace("`", "") for cell in row[1:4]]
        for row in ROWS
        if row[0].isdigit() and len(row) == 5
    }
    assert listed and listed == declared_kinds()


def test_every_shape_is_listed_with_its_fields_in_order():
    listed = {
        row[0]: re.findall(r"`(\w+)`", row[1]) for row in ROWS if len(row) == 3 and row[1].startswith("`")
    }
    shapes = declared_shapes()
    assert {shape for _, shape, _ in declared_kinds().values()} <= set(shapes)
    assert shapes and {name: listed.get(name) for name in shapes} == shapes


def test_every_operation_is_listed():
    operations = re.findall(r"\bX\((\d+), [A-Z_]+, (\w+)\)", HEADERS)
    text = " ".join((ROOT / "docs/format.md").read_text().split())
    assert operations and ", ".join(f"{offset} {name}" for offset, name in operations) in text
