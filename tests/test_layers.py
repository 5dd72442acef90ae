"""Imports run one way between the layers, and only the adapters import a framework."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
LAYERS = ["adapters", "subject", "measure", "checks", "explain", "reports", "calls", "runners"]
FOUNDATION = {"terms", "formats", "vectors", "budget", "hooks", "extras"}
FRAMEWORKS = {"torch", "jax", "jaxlib", "flax", "equinox", "tensorflow", "keras", "mlx", "autograd", "cupy", "triton"}
SLOW_TO_IMPORT = {"rich", "matplotlib", "scipy", "loky", "dask", "distributed", "pytest"}
ENTRY_POINTS = {"__init__", "__main__", "conformance"}
MODULES = sorted(path.relative_to(SOURCE).with_suffix("") for path in SOURCE.rglob("*.py"))


def imports(module):
    """The dotted name of all that `module` imports, anywhere in its text, as a list of parts."""
    for node in ast.walk(ast.parse((SOURCE / module).with_suffix(".py").read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), ".".join(module.parts[:-1]))
            yield from ([*base.split("."), alias.name] for alias in node.names)


def rank(name):
    """The public names and the entry points stand with the last layer."""
    return -1 if name in FOUNDATION else LAYERS.index(name) if name in LAYERS else LAYERS.index("runners")


def test_every_module_has_a_layer():
    assert {module.parts[1] for module in MODULES} - ENTRY_POINTS == {*LAYERS, *FOUNDATION}


def test_no_layer_imports_a_later_one():
    upward = [
        f"{module} imports {'.'.join(name)}"
        for module in MODULES
        for name in imports(module)
        if name[0] == "gradvet" and rank(name[1] if name[1:] else "") > rank(module.parts[1])
    ]
    assert upward == []


def test_only_adapters_import_a_framework():
    importers = {module.parts[1]: module for module in MODULES for name in imports(module) if name[0] in FRAMEWORKS}
    assert set(importers) == {"adapters"}, importers


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from gradvet import check", FRAMEWORKS | SLOW_TO_IMPORT),
        ("import gradvet, numpy as np; print(gradvet.check(np.sin, 0.5, grad=np.sin))", FRAMEWORKS | {"matplotlib"}),
        ("import gradvet; [getattr(gradvet, name) for name in gradvet.__all__]", FRAMEWORKS),
    ],
    ids=["the import", "a NumPy check", "every public name"],
)
def test_nothing_heavy_is_loaded(code, unwanted):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert "gradvet" in loaded and not unwanted & set(loaded)
