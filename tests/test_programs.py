"""PyTorch programs as people write them: modules, containers, closures, randomness, layouts and constraints."""

import dataclasses
import functools
import random
from collections import OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from verdicts import blamed, custom, fails, normal, off, passes, randn, tensor, through, undecided

from gradvet import check

f32 = torch.float32
both_widths = pytest.mark.parametrize("dtype", [torch.float64, f32], ids=["f64", "f32"])


@pytest.fixture(autouse=True)
def seeded_weights():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


class Faulty(nn.Linear):
    def forward(self, x):
        return F.linear(x, off(self.weight, 0.02), self.bias)


class Tied(nn.Module):
    def __init__(self, head_detached=False):
        super().__init__()
        self.embed, self.head, self.head_detached = nn.Embedding(11, 6), nn.Linear(6, 11), head_detached
        self.head.weight = self.embed.weight

    def forward(self, tokens):
        weight = self.head.weight.detach() if self.head_detached else self.head.weight
        return F.linear(self.embed(tokens).tanh(), weight, self.head.bias)


MODULES = {
    "convolution": lambda: nn.Sequential(
        nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6), nn.ReLU(inplace=True), nn.MaxPool1d(2), nn.Dropout(0.3)
    ),
    "lstm": lambda: nn.LSTM(8, 5, num_layers=2, dropout=0.2, bidirectional=True),
    "transformer": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    "transformer_eval": lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(),
    "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(8, 3)),
    "spectral_norm_eval": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(8, 3)).eval(),
    "orthogonal": lambda: nn.utils.parametrizations.orthogonal(nn.Linear(8, 8)),
    "one_layer_twice": lambda: nn.Sequential(*[nn.Linear(8, 8), nn.Tanh()] * 2),
    "rrelu": nn.RReLU,
}


class TestModules:
    @both_widths
    @pytest.mark.parametrize("name", MODULES)
    def test_a_module_passes_and_a_fault_before_it_fails(self, name, dtype):
        module, x = MODULES[name]().to(dtype), randn(3, 4, 8, dtype=dtype)
        passes(module, x)
        module.register_forward_pre_hook(lambda _, args: off(args[0], 0.02))
        assert blamed(fails(module, x)) == {"args[0]"}

    def test_a_wrong_parameter_is_named(self):
        model = nn.Sequential(OrderedDict(stem=nn.Linear(4, 5), act=nn.Tanh(), fc=Faulty(5, 2)))
        x = randn(3, 4, dtype=f32)
        assert blamed(fails(model, x)) == {"params['fc.weight']"}
        assert blamed(fails(model, x.clone().requires_grad_())) == {"params['fc.weight']"}
        passes(model, x, wrt=("params['stem.weight']", "params['fc.bias']"))

    def test_a_frozen_parameter_is_listed_as_unchecked(self):
        model = Faulty(4, 2)
        model.weight.requires_grad_(False)
        assert "params['weight']" in passes(model, randn(3, 4, dtype=f32)).unchecked

    def test_tied_weights_are_one_input(self):
        tokens = torch.tensor([1, 5, 5, 9])
        passes(Tied(), tokens)
        assert blamed(fails(Tied(head_detached=True), tokens)) == {"params['embed.weight']"}

    def test_a_module_among_the_arguments(self):
        x = randn(3, 4, dtype=f32)
        passes(lambda model, x: model(x).square().mean(), nn.Linear(4, 2), x)
        fails(lambda model, x: model(x).square().mean(), Faulty(4, 2), x)

    @pytest.mark.parametrize("wrap", [lambda m: m.forward, functools.partial], ids=["method", "partial"])
    def test_a_wrapped_module_still_has_its_parameters_checked(self, wrap):
        fails(wrap(Faulty(4, 2)), randn(3, 4, dtype=f32))

    def test_a_lazy_module_that_has_run(self):
        module, x = nn.LazyLinear(3), randn(2, 4, dtype=f32)
        module(x)
        passes(module, x)

    def test_a_lazy_module_that_has_not_run_is_wrong_use(self):
        with pytest.raises((TypeError, ValueError), match="lazy"):
            check(nn.LazyLinear(3), randn(2, 4, dtype=f32))

    @pytest.mark.filterwarnings("ignore::DeprecationWarning")
    def test_a_scripted_module(self):
        passes(torch.jit.script(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))), randn(5, 4, dtype=f32))

    def test_a_compiled_module(self):
        model = torch.compile(nn.Sequential(nn.Linear(4, 3), nn.GELU()), backend="aot_eager")
        passes(model, randn(5, 4, dtype=f32))

    @pytest.mark.parametrize("reentrant", [False, True])
    def test_activation_checkpointing(self, reentrant):
        block = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Tanh()).double()
        passes(lambda x: checkpoint(block, x, use_reentrant=reentrant), randn(3, 4))
        # The reentrant kind gives the weights no gradient when its input is frozen.
        report = (fails if reentrant else passes)(
            lambda x: checkpoint(block, x, use_reentrant=reentrant), randn(3, 4), params=list(block.parameters())
        )
        assert ("frozen" in str(report)) == reentrant

    def test_checkpointing_that_draws_another_mask_fails(self):
        block = nn.Sequential(nn.Dropout(0.5), nn.Tanh())
        fails(lambda x: checkpoint(block, x, use_reentrant=False, preserve_rng_state=False), randn(8, 8))

    def test_a_hook_that_changes_a_parameters_gradient_fails(self):
        model = nn.Linear(4, 2)
        model.weight.register_hook(lambda g: 2 * g)
        assert blamed(fails(model, randn(3, 4, dtype=f32))) == {"params['weight']"}

    def test_a_buffer_that_each_call_replaces(self):
        class Counting(nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("steps", torch.zeros(()))

            def forward(self, x):
                self.steps = self.steps + 1
                return (x * self.steps).sin()

        module = Counting()
        passes(module, randn(4))
        assert module.steps == 0

    def test_a_function_that_calls_autograd_itself(self):
        net = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1)).double()

        def penalty(x):
            (slope,) = torch.autograd.grad(net(x).sum(), x, create_graph=True)
            return slope.square().mean()

        passes(penalty, randn(5, 2).requires_grad_(), params=list(net.parameters()))


Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    a: torch.Tensor
    b: torch.Tensor
    name: str = "batch"


class TestContainers:
    @pytest.mark.parametrize(
        ("pack", "unpack", "path"),
        [
            (lambda a, b: [a, (b,)], lambda c: (c[0], c[1][0]), "args[0][1][0]"),
            (lambda a, b: {"z": a, 3: {"w": b}}, lambda c: (c["z"], c[3]["w"]), "args[0][3]['w']"),
            (lambda a, b: OrderedDict(z=a, w=b), lambda c: c.values(), "args[0]['w']"),
            (lambda a, b: defaultdict(list, a=a, b=b), lambda c: (c["a"], c["b"]), "args[0]['b']"),
            (Pair, lambda c: (c.a, c.b), "args[0].b"),
            (Batch, lambda c: (c.a, c.b), "args[0].b"),
        ],
        ids=["list", "dict", "ordered", "default", "named tuple", "dataclass"],
    )
    def test_as_arguments_and_as_results(self, pack, unpack, path):
        given = pack(randn(3), randn(3, seed=1))

        def f(container, wrap):
            assert type(container) is type(given)
            a, b = unpack(container)
            return pack(a.sin(), a * wrap(b))

        passes(f, given, lambda x: x)
        assert blamed(fails(f, given, off)) == {path}
        fails(f, given, off, wrt=path)

    def test_a_function_that_empties_its_container(self):
        batch = {"x": randn(3), "y": randn(3, seed=1)}
        passes(lambda batch: batch.pop("x") * batch.pop("y"), batch)
        assert set(batch) == {"x", "y"}

    def test_named_results_of_the_library(self):
        passes(lambda a: torch.linalg.qr(a), randn(4, 3))

    def test_many_tensors_with_one_wrong(self):
        xs = [randn(3, seed=seed) for seed in range(120)]

        def f(xs, wrong):
            return sum((off(x) if i == wrong else x).sin().sum() for i, x in enumerate(xs))

        assert passes(f, xs, None).evaluations < 120
        assert blamed(fails(f, xs, 77)) == {"args[0][77]"}


class TestParams:
    @pytest.mark.parametrize("pack", [lambda w: w, lambda w: [w], lambda w: {"w": w}, lambda w: iter([w])])
    @pytest.mark.parametrize("requires_grad", [True, False])
    def test_a_closure_without_arguments(self, pack, requires_grad):
        w = randn(3, 3, dtype=f32).requires_grad_(requires_grad)
        passes(lambda: (w @ w).tanh(), params=pack(w))
        fails(lambda: (w @ off(w)).tanh(), params=pack(w))

    @pytest.mark.parametrize("take", [nn.Module.parameters, nn.Module.named_parameters, lambda m: m])
    def test_a_training_step(self, take):
        x, labels = randn(6, 4, dtype=f32), torch.arange(6) % 3
        for model, expect in ((nn.Linear(4, 3), passes), (Faulty(4, 3), fails)):
            expect(lambda model=model: F.cross_entropy(model(x), labels), params=take(model))

    def test_numpy_arrays_that_f_closes_over(self):
        w, x = normal(3), normal(3, seed=1)
        passes(lambda: np.sin(w @ x), params={"w": w}, grad=lambda: {"w": np.cos(w @ x) * x})
        assert blamed(fails(lambda: np.sin(w @ x), params={"w": w}, grad=lambda: {"w": x})) == {"params['w']"}

    def test_a_parameter_that_is_also_an_argument(self):
        w = randn(3).requires_grad_()
        passes(lambda x: x * w.sin(), w, params=[w])

    def test_a_closure_over_a_computed_tensor(self):
        h = randn(3).requires_grad_().exp()
        passes(lambda x: x.sin() * h, randn(3, seed=1))
        h.sum().backward()

    def test_a_read_only_array_is_wrong_use(self):
        w = normal(3)
        w.flags.writeable = False
        with pytest.raises((TypeError, ValueError), match="params"):
            check(lambda: w.sum(), params=[w], grad=[np.ones(3)])


class TestRandomness:
    @both_widths
    @pytest.mark.parametrize(
        "f",
        [
            lambda x: F.dropout(x, 0.5).sin(),
            lambda x: (x * torch.randn_like(x)).sin(),
            lambda x: (x * np.random.rand()).sin(),
            lambda x: (x * random.gauss(1, 0.3)).sin(),
            lambda x: x[torch.randperm(len(x))].cumsum(0),
            F.gumbel_softmax,
            lambda x: torch.distributions.Normal(x, x.exp()).rsample(),
        ],
        ids=["dropout", "randn", "numpy", "python", "permutation", "gumbel", "rsample"],
    )
    def test_global_generators_are_replayed(self, f, dtype):
        passes(f, randn(20, dtype=dtype))
        fails(lambda x: f(off(x)), randn(20, dtype=dtype))

    def test_a_hand_written_gradient_sees_the_same_draws(self):
        passes(lambda x: np.random.rand(4) @ x**2, normal(4), grad=lambda x: 2 * np.random.rand(4) * x)

    def test_a_backward_pass_that_draws_a_new_mask_fails(self):
        fails(custom(lambda x: F.dropout(x, 0.5), lambda dy, x: F.dropout(dy, 0.5)), randn(50))

    def test_faint_randomness_of_its_own_is_noise_and_is_named(self):
        rng = np.random.default_rng(0)

        def f(x):
            return np.sin(x).sum() + 1e-7 * rng.standard_normal()

        assert "random" in str(passes(f, normal(5), grad=np.cos))
        fails(f, normal(5), grad=lambda x: 1.05 * np.cos(x))

    @both_widths
    def test_strong_randomness_of_its_own_is_inconclusive_and_is_named(self, dtype):
        rng = torch.Generator().manual_seed(0)
        report = undecided(lambda x: x * (torch.rand(x.shape, generator=rng) > 0.5), randn(30, dtype=dtype))
        assert "random" in str(report)


LAYOUTS = {
    "transposed": lambda x: x.T.contiguous().T,
    "every other column": lambda x: x.repeat_interleave(2, 1)[:, ::2],
    "padded rows": lambda x: F.pad(x, (1, 2))[:, 1:-2],
    "expanded": lambda x: x[:1].expand(x.shape),
    "overlapping": lambda x: x.flatten()[:9].unfold(0, 6, 1),
}


class TestLayouts:
    @both_widths
    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_a_fault_in_the_given_layout_alone_fails(self, layout, dtype):
        x = LAYOUTS[layout](randn(4, 6, dtype=dtype))
        passes(lambda x: x.sin().cumsum(1), x)
        fails(lambda y: (off(y) if y.stride() == x.stride() else y).sin().cumsum(1), x)
        fails(lambda x: off(x).sin().cumsum(1), x)

    @both_widths
    @pytest.mark.parametrize("layout", ["transposed", "every other column", "padded rows"])
    def test_a_backward_pass_that_ignores_its_inputs_strides_fails(self, layout, dtype):
        sine = custom(torch.sin, lambda dy, x: dy * x.as_strided(x.shape, (x.shape[1], 1)).cos())
        passes(sine, randn(4, 6, dtype=dtype))
        fails(sine, LAYOUTS[layout](randn(4, 6, dtype=dtype)))

    def test_channels_last(self):
        x = randn(2, 3, 5, 5, dtype=f32).to(memory_format=torch.channels_last)
        passes(nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last), x)

    @pytest.mark.parametrize(
        "view",
        [
            np.asfortranarray,
            lambda x: x[::-1, ::2],
            lambda x: np.broadcast_to(x[0], x.shape),
            lambda x: x.astype(">f8"),
        ],
        ids=["fortran", "reversed", "broadcast", "big-endian"],
    )
    def test_numpy_layouts(self, view):
        x = view(normal(3, 4))
        passes(lambda x: np.sin(x).sum(), x, grad=np.cos)
        fails(lambda x: np.sin(x).sum(), x, grad=lambda y: (1.01 if y.strides == x.strides else 1) * np.cos(y))

    def test_one_tensor_given_twice_stays_one(self):
        x = randn(4)
        passes(lambda a, b: a.sin() * b, x, x)
        fails(lambda a, b: a.sin() * (off(b) if a is b else b), x, x)

    def test_a_function_that_relies_on_its_arguments_being_one(self):
        x = randn(4)
        passes(lambda a, b: a.mul_(2) + b.sin(), x, x)
        passes(lambda a, b: a.mul_(2)[:2] + b.sin(), x, x[2:])

    def test_views_of_one_buffer(self):
        q, k, v = randn(5, 12).chunk(3, 1)
        passes(lambda q, k, v: (q @ k.T).softmax(-1) @ v, q, k, v)
        assert blamed(fails(lambda q, k, v: (q @ off(k).T).softmax(-1) @ v, q, k, v)) == {"args[1]"}

    def test_overlapping_views(self):
        x = randn(6)
        passes(lambda a, b: a.sin() * b, x[1:], x[:-1])
        fails(lambda a, b: a.sin() * off(b), x[1:], x[:-1])

    def test_an_argument_with_a_history(self):
        leaf = randn(4).requires_grad_()
        passes(torch.sin, off(leaf))
        assert leaf.grad is None


class TestInPlace:
    @both_widths
    @pytest.mark.parametrize(
        "f",
        [
            lambda x, y: x.mul_(y).tanh_(),
            lambda x, y: x.index_add_(0, torch.tensor([0, 0, 2, 1]), y),
            lambda x, y: (x[:2].exp_(), x + y)[1],
            lambda x, y: x.t_() * y.t_(),
        ],
        ids=["mul_", "index_add_", "view", "t_"],
    )
    def test_a_function_that_writes_into_its_input(self, f, dtype):
        x, y = randn(4, 3, dtype=dtype), randn(4, 3, seed=1, dtype=dtype)
        passes(f, x, y)
        fails(lambda x, y: f(x, off(y)), x, y)
        assert torch.equal(x, randn(4, 3, dtype=dtype))

    def test_writes_into_what_rides_along_are_undone(self):
        position, cache = torch.tensor([0]), torch.ones(3, dtype=torch.float64)
        passes(lambda x, position, cache: x.sin() * position.add_(1) * cache.mul_(2), randn(3), position, cache, wrt=0)
        passes(lambda x, cache: x.sin() * cache.mul_(2), randn(3), kwargs={"cache": cache})
        assert position.item() == 0 and (cache == 1).all()

    def test_numpy_functions_that_write_into_their_input(self):
        x = normal(4)
        passes(lambda x: np.sin(x, out=x).sum(), x, grad=lambda x: np.cos(x, out=x))
        assert (x == normal(4)).all()

    @pytest.mark.parametrize("f", [lambda x: x, lambda x: x.T, lambda x: x[0].expand(5, 3), lambda x: (x, x)])
    def test_an_output_that_is_a_view_of_the_input(self, f):
        passes(f, randn(2, 3))


@pytest.mark.filterwarnings("ignore:Sparse")
class TestSparse:
    @both_widths
    @pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=["coo", "csr"])
    def test_a_sparse_input(self, layout, dtype):
        a, b = randn(5, 4, dtype=dtype).relu().to_sparse(layout=layout), randn(4, 3, seed=1, dtype=dtype)
        passes(torch.sparse.mm, a, b)
        assert blamed(fails(lambda a, b: torch.sparse.mm(off(a), b), a, b)) == {"args[0].values()"}

    def test_repeated_indices(self):
        a = torch.sparse_coo_tensor([[0, 0, 1], [1, 1, 0]], randn(3), (2, 2))
        passes(lambda a: a.to_dense().sin(), a)

    def test_a_sparse_output(self):
        passes(lambda x: torch.sparse_coo_tensor([[0, 2, 2]], x.sin(), (4,)), randn(3))
        fails(lambda x: torch.sparse_coo_tensor([[0, 2, 2]], off(x).sin(), (4,)), randn(3))

    def test_a_sparse_gradient(self):
        passes(nn.Embedding(10, 3, sparse=True), torch.tensor([1, 1, 7]))

    def test_a_sparse_matrix_that_rides_along(self):
        adjacency = randn(5, 5).relu().to_sparse()
        passes(lambda x, a: (a @ x).tanh(), randn(5, 2).requires_grad_(), adjacency)


class TestComplex:
    @pytest.mark.parametrize("dtype", [torch.complex128, torch.complex64], ids=["c128", "c64"])
    @pytest.mark.parametrize(
        "f",
        [torch.exp, torch.abs, torch.angle, torch.conj, torch.fft.fft, torch.linalg.inv, lambda z: z.real * z.mH],
        ids=["exp", "abs", "angle", "conj", "fft", "inv", "mixed"],
    )
    def test_complex_inputs(self, f, dtype):
        z = randn(3, 3, dtype=dtype)
        passes(f, z)
        fails(lambda z: f(off(z)), z)
        fails(lambda z: f(through(torch.conj_physical, z)), z)

    @both_widths
    def test_real_to_complex(self, dtype):
        passes(torch.fft.rfft, randn(8, dtype=dtype))
        fails(lambda x: torch.fft.rfft(off(x)), randn(8, dtype=dtype))

    def test_a_lazily_conjugated_input(self):
        passes(torch.exp, randn(4, dtype=torch.complex128).conj())

    def test_a_complex_input_on_the_real_axis_is_moved_off_it(self):
        fails(lambda z: through(lambda g: g.real + 0j, z).exp(), randn(4) + 0j)

    def test_on_a_branch_cut(self):
        passes(torch.log, tensor([-1 + 0j, 1 + 1j, -2 + 0j], torch.complex128))


def spd(dtype):
    a = randn(4, 4, dtype=dtype)
    a = a @ a.T + torch.eye(4, dtype=dtype)
    return (a + a.T) / 2


class TestDomain:
    @both_widths
    @pytest.mark.parametrize("f", [torch.linalg.cholesky, torch.linalg.eigvalsh], ids=["cholesky", "eigvalsh"])
    def test_a_symmetric_matrix(self, f, dtype):
        assert "domain" in str(undecided(f, spd(dtype)))
        passes(f, spd(dtype), domain={0: "symmetric"})
        fails(lambda a: f(off(a)), spd(dtype), domain={0: "symmetric"})
        fails(lambda a: f(off(a)), spd(dtype))

    def test_a_batch_of_hermitian_matrices(self):
        z = randn(2, 3, 3, dtype=torch.complex128)
        passes(torch.linalg.eigvalsh, z + z.mH, domain={0: "symmetric"})

    @both_widths
    @pytest.mark.parametrize(
        ("domain", "values", "holds"),
        [
            ("positive", [1e-9, 0.5, 30], lambda x: (x > 0).all()),
            (" Positive", [1e-9, 0.5, 30], lambda x: (x > 0).all()),
            ((0, 1), [0, 1e-9, 0.5, 1], lambda x: ((x >= 0) & (x <= 1)).all()),
            ([-1, np.inf], [-1, 0, 5], lambda x: (x >= -1).all()),
            ((None, 2), [-1, 0, 2], lambda x: (x <= 2).all()),
            ("simplex", [[0.25, 0.25, 0.5], [0, 0.125, 0.875]], lambda x: (x >= 0).all() and near(x.sum(-1), 1)),
            ("unit", [[0.6, 0, -0.8], [0, 1, 0]], lambda x: near(x.norm(dim=-1), 1)),
            (torch.tril, [[1, 0], [0.5, 2]], lambda x: x[0, 1] == 0),
            (lambda x: x - x.mean(), [1, -0.25, -0.75], lambda x: near(x.sum() + 1, 1)),
        ],
        ids=["positive", "any case", "interval", "list", "open end", "simplex", "unit", "triangular", "centred"],
    )
    def test_f_is_called_inside_its_domain_alone(self, domain, values, holds, dtype):
        inside = set()

        def f(x):
            inside.add(bool(holds(x)))
            return (x + 0.3).sin()

        passes(f, tensor(values, dtype), domain={0: domain})
        fails(lambda x: f(off(x)), tensor(values, dtype), domain={0: domain})
        assert inside == {True}

    def test_a_gradient_may_be_anything_across_the_domain(self):
        p = np.array([0.2, 0.3, 0.5])
        passes(lambda p: p @ np.log(p), p, grad=np.log, domain={0: "simplex"})
        fails(lambda p: p @ np.log(p), p, grad=np.log)
        v = np.array([0.6, 0, 0.8])
        passes(lambda v: np.sin(v).sum(), v, grad=lambda v: np.cos(v) - v * (v @ np.cos(v)), domain={0: "unit"})

    def test_a_domain_by_path(self):
        def f(p):
            return torch.linalg.cholesky(p["cov"]) @ p["x"]

        passes(f, {"cov": spd(f32), "x": randn(4, dtype=f32)}, domain={"args[0]['cov']": "symmetric"})


def near(x, value):
    return bool(((x - value).abs() < 16 * torch.finfo(x.dtype).eps).all())


def test_the_cost_of_a_float32_loss_does_not_grow_with_the_number_of_weights():
    """Language models cast their logits to float32 before the loss, whatever the dtype of their weights."""
    blocks = [nn.TransformerEncoderLayer(16, 2, 32, dropout=0, activation="gelu") for _ in range(4)]
    model, tokens = nn.Sequential(nn.Embedding(50, 16), *blocks, nn.Linear(16, 50)), torch.arange(12)

    def f(model):
        logits = model(tokens).float()
        return F.cross_entropy(logits, tokens), logits

    assert passes(f, model).evaluations <= 300  # 100 forward and backward passes, at three forward passes each
