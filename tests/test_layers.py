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
LIBRARIES = {"numpy", "array_api_compat", "rich", "matplotlib", "loky", "cloudpickle", "distributed", "safetensors"}
IMPORTERS = {"import_module", "__import__", "needed"}
# The modules that may compute the name of what they import, which no test can follow, and what that is.
COMPUTED = {
    "gradvet/__init__": "the public names",
    "gradvet/extras": "what `needed` is given",
    "gradvet/adapters/__init__": "an adapter",
    "gradvet/adapters/catalog": "an adapter's catalog",
    "gradvet/adapters/jax_catalog": "JAX's namespaces",
    "gradvet/adapters/storage": "an adapter's storage",
    "gradvet/reports/json": "a module of reports",
    "gradvet/runners/parcel": "the user's modules",
    "gradvet/runners/cli/targets": "the user's modules",
}
MODULES = sorted(path.relative_to(SOURCE).with_suffix("") for path in SOURCE.rglob("*.py"))


def parsed(module):
    return ast.parse((SOURCE / module).with_suffix(".py").read_text())


def import_calls(tree):
    """The argument that names the module, in each call that imports one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in IMPORTERS:
            yield [*node.args, *(keyword.value for keyword in node.keywords)][0]


def imported(tree, package):
    """The dotted names that `tree` imports, by a statement or a call, at its top or inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
    yield from (resolve_name(name.value, package) for name in import_calls(tree) if isinstance(name, ast.Constant))


def imports(module):
    """Each name as a list of its parts."""
    return [name.split(".") for name in imported(parsed(module), ".".join(module.parts[:-1]))]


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
    """The other layers keep to the libraries that gradvet and its extra install, and the plugin to pytest."""
    allowed = {"gradvet", *LIBRARIES, *sys.stdlib_module_names}
    outside = [module for module in MODULES if module.parts[1] != "adapters"]
    foreign = {(module.as_posix(), name[0]) for module in outside for name in imports(module) if name[0] not in allowed}
    assert foreign == {("gradvet/runners/pytest_plugin", "pytest")}


def test_few_modules_compute_what_they_import():
    computing = {
        module.as_posix()
        for module in MODULES
        for name in import_calls(parsed(module))
        if not isinstance(name, ast.Constant)
    }
    assert computing <= set(COMPUTED)


@pytest.mark.parametrize(
    "code",
    [
        "import gradvet.calls",
        "def f():\n    from .. import calls",
        "importlib.import_module('..calls', __package__)",
        "import_module(name='gradvet.calls')",
        "__import__('gradvet.calls')",
    ],
)
def test_an_import_is_seen_however_it_is_written(code):
    assert list(imported(ast.parse(code), "gradvet.measure")) == ["gradvet.calls"]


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
