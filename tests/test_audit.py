"""Audits of real operators, through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import gradvet
from gradvet.adapters import jax_catalog
from gradvet.reports.audit import Entry, Setting
from gradvet.reports.status import Status
from gradvet.runners.cli import main
from gradvet.runners.journal import Journal

SETTING = Setting("check", "cpu", "float32", "reverse", 1)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """One for all tests, since a worker is kept only while the folder stays the same."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("audit"))
        yield


def audited(line):
    status = main(["audit", *line.split(), "--workers", "1", "--json", "a.json", "--html", "a.html"])
    result = gradvet.from_json(Path("a.json").read_text())
    return status, {(e.operator, *str(e.setting).split(", ")): e for e in result.entries}


def test_torch_is_wrong_for_asinh_at_its_edges_only():
    status, entries = audited("torch --op ASINH,sin")
    assert status == 1 and [key[:2] for key, e in entries.items() if e.status != "pass"] == [("asinh", "edges")]
    assert len(entries) == 4 and "1e+20" in Path("a.html").read_text(encoding="utf-8")
    assert not list(Path().glob("*.journal"))


def test_what_an_operator_does_not_claim_is_skipped_and_is_no_pass():
    status, entries = audited("torch --op cdist --only check --mode forward")
    assert (status, [entry.status for entry in entries.values()]) == (3, ["skipped"])


def test_each_dtype_mode_and_order_has_its_entry():
    status, entries = audited("jax --op jnp.tanh --only check --samples 1 --dtype f32,f64 --mode both --order 1,2")
    assert status == 0 and len(entries) == 8
    assert ("numpy.tanh", "check", "cpu", "float64", "forward", "order 2") in entries


def test_an_interrupted_audit_resumes(monkeypatch, capsys):
    line, add, added = "jax --op numpy.cos,numpy.exp,numpy.sin --only check --samples 1", Journal.add, []

    def interrupted(journal, entry):
        added.append(entry.operator)
        if len(added) == 2:
            raise KeyboardInterrupt
        add(journal, entry)

    monkeypatch.setattr(Journal, "add", interrupted)
    assert main(["audit", *line.split(), "--workers", "1", "--json", "a.json"]) == 130
    assert main(["audit", *line.split(), "--json", "a.json", "--seed", "1"]) == 2
    assert "--fresh" in capsys.readouterr().err
    status, entries = audited(line)
    assert (status, len(entries)) == (0, 3) and added == ["numpy.cos", "numpy.exp", "numpy.exp", "numpy.sin"]


@pytest.mark.parametrize(("line", "cause"), [("--op asnih", "did you mean asinh"), ("--device tpu:9", "tpu:9")])
def test_an_unknown_operator_or_device_is_wrong_use(capsys, line, cause):
    assert main(["audit", "jax", *line.split(), "--workers", "1"]) == 2 and cause in capsys.readouterr().err


def test_an_audit_runs_on_a_dask_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 1, "threads_per_worker": 1}
    with LocalCluster(**options) as cluster:
        status, entries = audited(f"jax --op numpy.sin --only check --scheduler {cluster.scheduler_address}")
        assert "isolated" in cluster.scheduler.task_prefixes
    assert (status, len(entries)) == (0, 1)


def test_a_journal_survives_a_torn_line_and_refuses_a_newer_format(tmp_path):
    path, entry = tmp_path / "journal", Entry("sin", SETTING, Status.PASS)
    Journal(path, {"seed": 0}).add(entry)
    path.write_bytes(path.read_bytes() + b'{"operator": "co')
    Journal(path, {"seed": 0}).add(entry)
    assert Journal(path, {"seed": 0}).entries == [entry, entry]
    path.write_text(json.dumps({"version": 99, "seed": 0}) + "\n")
    with pytest.raises(ValueError, match="version 99"):
        Journal(path, {"seed": 0})


def test_the_jax_catalog_has_the_three_namespaces_and_nothing_that_touches_files():
    names = set(jax_catalog.names())
    assert names >= {"numpy.hypot", "numpy.add", "nn.gelu", "scipy.special.erf", *jax_catalog.RECIPES}
    assert not names & {"numpy.save", "numpy.savez", "numpy.load", "numpy.fromfile", "numpy.set_printoptions"}


def test_the_seed_fixes_the_samples_of_torch():
    """OpInfo draws this operator's margin from Python's generator. Its import changes PyTorch's flags."""
    code = """
from gradvet.adapters.torch_catalog import samples
for _ in range(2):
    print([each.label for each in samples("nn.functional.cosine_embedding_loss", "cpu", "float32", "reverse", 1, 0)])
"""
    first, second = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert first == second and "margin" in first
