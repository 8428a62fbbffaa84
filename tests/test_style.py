"""The source stays plain in the ways for which ruff has no rule."""

import ast

import pytest

from tests.conftest import ROOT

MOST_WALRUSES = 50
FILES = sorted({path.resolve() for folder in ("imfl_pl", "callbacks") for path in (ROOT / folder).rglob("*.py")})


@pytest.fixture(scope="module")
def nodes():
    """Every node of the source, with its file."""
    return [(path.name, node) for path in FILES for node in ast.walk(ast.parse(path.read_bytes()))]


def test_each_assignment_has_its_own_line(nodes):
    assignments = [(file, node) for file, node in nodes if isinstance(node, ast.Assign)]
    packed = [
        f"{file}:{node.lineno}"
        for file, node in assignments
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)
    ]
    assert assignments and not packed


def test_walruses_are_rare(nodes):
    assert sum(isinstance(node, ast.NamedExpr) for _, node in nodes) <= MOST_WALRUSES


def test_no_two_public_classes_share_a_name(nodes):
    names = [node.name for _, node in nodes if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
    assert not {name for name in names if names.count(name) > 1}
