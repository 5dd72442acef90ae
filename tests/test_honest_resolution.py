"""An error of 1.5 times the stated resolution fails 99 times in 100, whatever its pattern."""

import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from verdicts import randn

from benchmarks.case import DTYPES, Case, seal
from benchmarks.honesty import trials

FUNCTIONS = {
    "tanh": torch.tanh,
    "softmax": lambda x: x.softmax(-1),
    "gram": lambda x: x @ x.T,
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1:]),
    "cumsum": lambda x: x.sin().cumsum(0),
    "row_norms": lambda x: x.norm(dim=1),
    "scalar": lambda x: x.sin().sum(),
}


def test_errors_of_the_stated_size_fail():
    verdicts = []

    @settings(max_examples=70)
    @given(
        name=st.sampled_from(list(FUNCTIONS)),
        dtype=st.sampled_from(list(DTYPES)),
        sealed=st.booleans(),
        shape=st.tuples(st.integers(1, 12), st.integers(4, 40)),
        seed=st.integers(0, 2**31),
    )
    def collect(name, dtype, sealed, shape, seed):
        case = Case(name, FUNCTIONS[name], (randn(*shape, seed=seed, dtype=DTYPES[dtype]),))
        for pattern, verdict in trials(seal(case) if sealed else case, seed):
            verdicts.append((verdict, pattern, name, dtype, sealed, shape, seed))

    collect()
    missed = [trial for trial in verdicts if trial[0] != "fail"]
    assert len(verdicts) >= 150
    assert len(missed) <= len(verdicts) / 100, f"of {len(verdicts)}: {missed}"
