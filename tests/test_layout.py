"""The order of imports that docs/architecture.md describes."""

import ast
from pathlib import Path

import pytest

import skrank

ROOT = Path(skrank.__file__).parent
# Lowest first. A module may import its own folder, and earlier ones, shared or of its family.
SHARED = ["_core", "_core/matrix", "_core/table", "_saved/from_format_1", "_saved"]
FAMILIES = {
    "preprocessing": [],
    "datasets": [],
    "selection": ["_statistics", "_search", "_evaluation"],
    "interaction": ["_counting", "_inputs", "_statistics", "_search", "_plots"],
    "decomposition": ["_kernels", "_objective", "_solvers", "_fitting"],
    "ranking": [],
    "fairness": [
        *("_attributes", "_transport", "_metric", "_measures"),
        *("_reweighing", "_ruv", "_boosting", "_audit"),
    ],
}
MODULES = sorted(set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"})


def folder_of(path):
    return path.stem if path.parent == ROOT else path.parent.relative_to(ROOT).as_posix()


def may_import(folder):
    chains = [[*SHARED, *(f"{name}/{x}" for x in inner), name] for name, inner in FAMILIES.items()]
    chains.append([*(folder for chain in chains for folder in chain), "tl"])
    return next(chain[: chain.index(folder) + 1] for chain in chains if folder in chain)


def imported_files(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        # The key of the kernels' cache follows `from skrank... import` lines, and no other form.
        assert not getattr(node, "level", 0)
        assert not isinstance(node, ast.Import) or not node.names[0].name.startswith("skrank")
        if isinstance(node, ast.ImportFrom) and node.module.startswith("skrank"):
            target = ROOT.parent.joinpath(*node.module.split("."))
            yield target / "__init__.py" if target.is_dir() else target.with_suffix(".py")


@pytest.mark.parametrize("path", MODULES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_module_imports_only_what_is_below_it(path):
    for target in imported_files(path):
        assert target.is_file()
        assert folder_of(target) in may_import(folder_of(path))


def test_fairness_holds_only_folders():
    assert [path.name for path in (ROOT / "fairness").glob("*.py")] == ["__init__.py"]
