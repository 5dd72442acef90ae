"""The command line, as people type it."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

import gradvet
from gradvet.runners.cli import inputs, main, memory, notation

OPS = """
import jax
import jax.numpy as jnp
import torch

class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, g):
        (x,) = ctx.saved_tensors
        return 2 * x * g * (1.01 if x.shape[-1] > 6 else 1)

def square(x):
    return torch.square(x)

def loss(logits, labels, reduction="mean"):
    print("computing")
    return torch.nn.functional.cross_entropy(logits, labels, reduction=reduction)

def affine(x, weight, *, bias=0):
    return torch.tanh(x @ weight + bias)

def flat(x):
    return torch.softmax(x, -1).sum()

@jax.jit
def jaxy(x):
    return jnp.sin(x)

def either(x):
    return x * x

def total(x):
    return (x * x).sum()

def slope(x):
    return 2 * x

def make(n, scale):
    return torch.rand(n) * scale

class Trainer(torch.nn.PReLU):
    def backward(self, loss):
        loss.backward()

layer = torch.nn.Linear(3, 2)
number = 3
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "ops.py").write_text(OPS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as end:
            status = end.code
        return status, *capsys.readouterr()

    yield run
    sys.modules.pop("ops", None)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("check ops.py:loss --arg f32[4,5] --arg i64[4]:0..5", 0),
        ("check ops.py:loss -a Float64[4x5] -a long[4]:0..5 --kwarg reduction=none --mode both --order 2", 0),
        ("check ops.py:Square --arg f32[4,5]", 0),
        ("check ops.py:Square.apply --arg f32[4,7]", 1),
        ("check ops.py:Trainer --arg f32[4,5]", 0),
        ("check ops.py:flat --arg f32[4]", 3),
        ("check ops:layer --arg bf16[2,3]", 2),
        ("check ops:layer --arg f32[2,3] --device CPU", 0),
        ("check ops.py:affine --arg f32[2,3] --arg f32[3,2] --kwarg bias=f32[2] --wrt 1", 0),
        ("check ops.py:either --arg c64[] --framework JAX", 0),
        ("check ops.py:total --arg f64[3] --grad slope --framework numpy", 0),
        ("check ops.py:total --arg f64[3] --grad ops.py:either --framework numpy", 1),
        ("check torch:log --arg f32[3]:0.5..2 --domain positive", 0),
        ("check torch:asin --arg f32[3]:-0.9..0.9 --domain -1..1", 0),
        ("check torch:asin --arg single[3]:-0.9..0.9 --domain (-1,1)", 0),
        ("compare torch:sin --arg f32[4] --against cpu", 0),
        ("sweep ops.py:Square --arg f32[n] --axis n=[7,2] -j 0", 1),
        ("check torch.nn.functional:leaky_relu --arg f16[8] --arg -1e-1", 0),
        ("compare ops.py:square --arg f32[4] --against f64", 0),
        ("compare ops.py:Square --arg f32[7] --against square", 1),
        ("compare torch:sin --arg f32[4] --against jax.numpy:sin", 0),
        ("edges torch:sin --arg f32[2]", 0),
        ("edges torch:asinh --arg f32[2]", 1),
        ("step-study ops.py:square --arg f32[4] --steps 1e-2,1e-3", 0),
        ("sweep ops.py:square --arg t[n,2] --axis n=1..3 --axis t=f32,f64 -j 0", 0),
        ("sweep ops.py:Square --make-args make --axis n=5,9 --axis scale=0.5,2 -j 0", 1),
    ],
)
def test_the_exit_status_is_the_verdict(run, line, status):
    assert run(line)[0] == status


@pytest.mark.parametrize(
    "command", ["check", "edges", "compare --against f64", "STEP_STUDY", "sweep --axis n=2 --workers 0"]
)
def test_every_command_writes_json_and_html(run, tmp_path, command):
    size = "n" if "sweep" in command else "2"
    _, out, _ = run(f"{command} torch:sin --arg f32[{size}] --json out/r.json --html out/r.html")
    assert str(gradvet.from_json((tmp_path / "out/r.json").read_text())) == out.rstrip("\n")
    assert "</html>" in (tmp_path / "out/r.html").read_text(encoding="utf-8")


def test_json_on_standard_output_is_not_mixed_with_what_the_target_prints(run):
    _, out, err = run("check ops.py:loss --arg f32[4,5] --arg i64[4]:0..5 --json")
    assert json.loads(out)["verdict"] == "pass" and "computing" in err


def test_the_framework_is_the_one_that_the_function_uses_and_float64_stays_float64(run):
    report = gradvet.from_json(run("check ops.py:jaxy --arg f64[3] --json")[1])
    assert report and report.inputs[0].dtype == "float64"


def test_a_sweep_shrinks_in_a_worker(run):
    status, out, _ = run("sweep ops.py:Square --arg f32[rows,cols] --axis rows=1..3 --axis cols=1..12 --json")
    assert (status, json.loads(out)["smallest"], json.loads(out)["notes"]) == (1, {"rows": 1, "cols": 7}, [])


def test_a_saved_failure_replays(run):
    first = run("check ops.py:Square --arg f32[7] --seed 3 --save failure.npz")
    assert run("replay failure.npz ops.py:Square") == first and first[0] == 1
    assert run("replay failure.npz ops.py:square")[0] == 0


def test_arrays_from_files_go_by_name_or_in_order(run, tmp_path):
    x, weight = torch.rand(2, 3), torch.rand(3, 4)
    save_file({"x": x.bfloat16(), "weight": weight.bfloat16()}, tmp_path / "named.safetensors")
    np.savez(tmp_path / "plain.npz", x.numpy().astype(">f4"), weight.numpy())
    np.savez(tmp_path / "named.npz", bias=np.ones(4, "f4"), weight=weight.numpy(), x=x.numpy())
    np.save(tmp_path / "x.npy", x.numpy())
    for source, dtype in [
        ("--inputs named.safetensors", "bfloat16"),
        ("--inputs plain.npz", "float32"),
        ("--inputs named.npz", "float32"),
        ("--arg x.npy --arg named.npz:weight", "float32"),
    ]:
        report = gradvet.from_json(run(f"check ops.py:affine {source} --json")[1])
        assert report and [(item.dtype, item.shape) for item in report.inputs] == [(dtype, (2, 3)), (dtype, (3, 4))]


def test_bfloat16_is_read_exactly(tmp_path):
    tensor = torch.tensor([1.5, -3e38, 1e-30]).bfloat16()
    save_file({"a10": tensor, "a2": torch.tensor([True])}, tmp_path / "t.safetensors")
    arrays = inputs.read(str(tmp_path / "t.safetensors"))
    assert list(arrays) == ["a2", "a10"] and arrays["a10"].array.tolist() == tensor.tolist()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("check nowhere.py:f --arg f32[2]", "no file nowhere.py"),
        ("check no.where:f --arg f32[2]", "no module no.where"),
        ("check ops.py:sqare --arg f32[2]", "did you mean square?"),
        ("check ops.py --arg f32[2]", "names no function"),
        ("check ops.py:number --arg f32[2]", "cannot be called"),
        ("check ops.py:square", "--arg"),
        ("check ops.py:square --arg f32[4,5", "malformed"),
        ("check ops.py:affine --arg f32[2,3] f32[3,2]", "--arg A --arg B"),
        ("check ops.py:square --arg f32[2] --atol 1e-3", "no option --atol (see gradvet check --help)"),
        ("check ops.py:square --arg data.pt", "'data.pt' is a word"),
        ("check ops.py:total --arg f32[2] --framework numpy", "--grad, --jac"),
        ("check ops.py:square --arg f32[2] --json r --html ./r", "both write"),
        ("step-study ops.py:square --arg f32[2] --steps 1e-6..1e-1", "list the steps"),
        ("sweep ops.py:square --arg f32[n] --axis n=,", "no values"),
        ("sweep ops.py:square --arg f32[n] --axis n=1-10", "n=1..40"),
        ("sweep ops.py:affine --arg f32[n,n] --arg f32[n,n] --kwarg bias=n --axis n=1,2", "--kwarg"),
        ("check ops.py:square --arg f32[4,-5]", "'-5'"),
        ("check ops.py:square --arg f32[4,,5]", "''"),
        ("check ops.py:square --arg f33[4]", "f33 is no dtype"),
        ("check ops.py:square --arg i64[4]:5..5", "empty"),
        ("check ops.py:square --arg i8[4]:0..999", "cannot hold"),
        ("check ops.py:square --arg f32[1000000,1000000]", "too large for memory"),
        ("check ops.py:square --arg f32[99999999999999999999999]", "too large for memory"),
        ("check ops.py:square --inputs none.npz", "no file none.npz"),
        ("check ops.py:square --inputs text.npz", "cannot read text.npz"),
        ("check ops.py:square --inputs text.safetensors", "cannot read text.safetensors"),
        ("check ops.py:square --inputs objects.npz", "other than arrays"),
        ("check ops.py:square --arg two.npz:c", "it has a, b"),
        ("check ops.py:square --arg f32[2] --device cuda:99", "no device 'cuda:99'"),
        ("check ops.py:square --arg f32[2] --framework theano", "theano"),
        ("check ops.py:either --arg f32[2]", "--framework"),
        ("check ops.py:square --arg f32[2] --order zero", "--order"),
        ("check ops.py:square --arg f32[2] --html ops.py", "--html"),
        ("check ops.py:affine --arg f32[2,3] --arg f32[4,2]", "at ops.py:"),
        ("check broken.py:f --arg f32[2]", "SyntaxError"),
        ("check quits.py:f --arg f32[2]", "SystemExit"),
        ("compare ops.py:square --arg f32[2] --against cuda:99", "cuda:99"),
        ("sweep ops.py:square --arg f32[m] --axis n=1..5", "'m'"),
        ("sweep ops.py:square --arg f32[n] --axis n=1..5 --axis m=1,2", "axis m"),
        ("sweep ops.py:square --arg f32[n] --axis n=1..9999999999999", "too large for memory"),
        ("replay none.npz ops.py:square", "no file none.npz"),
        ("replay two.npz ops.py:square", "two.npz"),
        ("audit torch --dtype i64", "--dtype"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_wrong_use_gets_one_line_that_names_the_cause(run, tmp_path, line, cause):
    for name, text in {"text.npz": "1,2", "text.safetensors": "1,2", "broken.py": "def", "quits.py": "exit(0)"}.items():
        (tmp_path / name).write_text(text)
    np.savez(tmp_path / "objects.npz", np.array([{}]))
    np.savez(tmp_path / "two.npz", a=1.0, b=2.0)
    status, out, err = run(line)
    sys.modules.pop("broken", None), sys.modules.pop("quits", None)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


@pytest.mark.parametrize("text", ["f32[4,5]", " F32 [ 4, 5 ] ", "fp32[4x5]", "torch.float32(4, 5,)", "float[4 × 5]"])
def test_an_array_may_be_spelled_in_many_ways(text):
    assert notation.argument(text, {}) == notation.Random("float32", (4, 5), None)


def test_a_range_of_whole_numbers_ends_before_its_second_number():
    assert set(notation.argument("i64[200]:-1..3", {}).drawn(np.random.default_rng(0)).array) == {-1, 0, 1, 2}
    assert notation.axis("8..33:8") == range(8, 33, 8)
    assert notation.axis("(2, 3), (4,), mean, TRUE") == [(2, 3), (4,), "mean", True]


def test_memory_is_reckoned_by_dtype_size_and_device():
    def per_entry(dtype, entries, device=None):
        return memory.needed_bytes([notation.Random(dtype, (entries,), None)], device) / entries

    assert per_entry("float32", 10**6) > per_entry("float64", 10**9) > per_entry("float32", 10**9)
    assert per_entry("complex64", 10**9) == 2 * per_entry("float32", 10**9)
    assert per_entry("int64", 10**9) == per_entry("float32", 10**9, "cuda") < per_entry("float32", 10**9)


@given(st.text("fi3264[](),.:-x e", max_size=16))
def test_any_text_is_an_argument_or_is_refused_by_name(text):
    try:
        notation.argument(text, {})
    except ValueError as error:
        assert repr(text.strip()) in str(error)


def test_help_imports_no_array_library():
    command = [sys.executable, "-X", "importtime", "-m", "gradvet", "check", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "f32[4,5]" in done.stdout and "numpy" not in done.stderr
