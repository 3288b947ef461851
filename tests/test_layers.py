"""What the packages may know of each other, beyond the order that import-linter checks."""

import ast
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import grimp
import pytest

from tests.support import ROOT

SOURCE = ROOT / "segacil_ext"
TREES = {
    path.relative_to(SOURCE): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(SOURCE.rglob("*.py"))
}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_own(node):
    return ast.unparse(node.value) in ("self", "cls", "super()")


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_own(node):
            yield node.attr


def used(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.lineno, node.attr, isinstance(node.ctx, ast.Load) or not is_own(node)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("segacil_ext"):
            yield from ((node.lineno, alias.name, True) for alias in node.names)


def trespasses(trees):
    """Private names that one package uses and only others define. torch's are no concern here."""
    owners = defaultdict(set)
    for path, tree in trees.items():
        for name in filter(is_private, defined(tree)):
            owners[name].add(path.parts[0])
    return [
        f"{path}:{line} uses {name}"
        for path, tree in trees.items()
        for line, name, counts in used(tree)
        if counts and name in owners and path.parts[0] not in owners[name]
    ]


def test_no_package_uses_anothers_private_names():
    assert trespasses(TREES) == []


def test_a_trespass_is_noticed():
    code = "from segacil_ext.head.step import _WOODBURY_ROWS\nmodel._learned_with = head._state"
    assert len(trespasses(TREES | {SOURCE.relative_to(SOURCE) / "new.py": ast.parse(code)})) == 3


def test_only_the_command_line_names_flags():
    named = [
        f"{path}:{node.lineno}"
        for path, tree in TREES.items()
        if path.parts[0] != "cli"
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]", str(node.value))
    ]
    assert named == []


def test_no_import_circle_is_left_even_for_types_or_within_a_function():
    graph = grimp.build_graph("segacil_ext", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) >= len(TREES)
    imports["segacil_ext.head.base"].add("segacil_ext.head.analytic")
    with pytest.raises(CycleError):
        TopologicalSorter(imports).prepare()


def asks_the_kind_of_row(node):
    if isinstance(node, ast.ImportFrom):
        return bool(re.search(r"\.features\.(whole|tiled|pixels)$", node.module))
    compared = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
    return any(re.match(r"[(\[{]?'(cells|pixels)'", ast.unparse(side)) for side in compared)


def test_only_features_knows_the_kinds_of_row():
    asking = {
        path.parts[0]: node.lineno
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if asks_the_kind_of_row(node)
    }
    assert asking.keys() == {"features"}
