"""What ruff cannot check of the source: methods' docstrings, and that a name means one thing."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import gibbous

pytestmark = pytest.mark.quick

CLASSES = [
    node
    for path in sorted(Path(gibbous.__file__).parent.rglob("*.py"))
    for node in ast.parse(path.read_text("utf-8")).body
    if isinstance(node, ast.ClassDef)
]
PUBLIC = [x for x in CLASSES if not x.name.startswith("_")]


def explained_methods(definition):
    """Return the names of the methods that have a docstring in a class, or in one of its bases."""
    methods = (x for x in definition.body if isinstance(x, ast.FunctionDef))
    bases = {word for base in definition.bases for word in re.findall(r"\w+", ast.unparse(base))}
    inherited = (explained_methods(x) for x in CLASSES if x.name in bases - {definition.name})
    return {x.name for x in methods if ast.get_docstring(x)}.union(*inherited)


def test_each_public_method_has_a_docstring_or_inherits_one():
    lacking = [
        f"{definition.name}.{x.name}"
        for definition in PUBLIC
        for explained in [explained_methods(definition)]
        for x in definition.body
        if isinstance(x, ast.FunctionDef) and x.name[0] != "_" and x.name not in explained
    ]
    assert lacking == []


def test_public_classes_have_different_names():
    repeated = [name for name, count in Counter(x.name for x in PUBLIC).items() if count > 1]
    # Users know both of these: gibbous.dist.Distribution and gibbous.extend.Distribution.
    assert repeated == ["Distribution"]
