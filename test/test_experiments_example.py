"""The experiments run, and what they call textbook ICP is that."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import icp_registration as icp
from icp_registration.geometry import se3

experiments = SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / "experiments.py")))


def bumps():
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 1200))
    return np.column_stack([x, y, 0.3 * np.sin(3 * x) * np.cos(4 * y)])


@pytest.mark.parametrize("variant", ["textbook, brute force", "textbook, Delaunay"])
def test_the_textbook_variants_step_as_a_plain_scipy_loop_does(variant):
    trial = experiments.make_trial(lambda rng: experiments.face_scan(bumps(), rng), 0.75, seed=0)
    options = experiments.VARIANTS[variant]
    trace = icp.register(trial.source, trial.reference, trace=True, **options).trace
    tree, pose, centre = KDTree(trial.reference), np.eye(4), trial.source.mean(axis=0)
    assert len(trace) > 3
    for step in trace:
        partners = trial.reference[tree.query(se3.apply(pose, trial.source))[1]]
        turn, _ = Rotation.align_vectors(partners - partners.mean(axis=0), trial.source - centre)
        pose = se3.from_parts(turn.as_matrix(), partners.mean(axis=0) - turn.apply(centre))
        np.testing.assert_allclose(step.transform, pose, atol=1e-3)


def test_the_example_prints_its_table_and_draws_its_figures(tmp_path, capsys):
    icp.write_cloud(tmp_path / "face.ply", bumps())
    experiments.main(
        ["--face", str(tmp_path / "face.ply"), "--out", str(tmp_path), "--trials", "1"]
    )
    table = capsys.readouterr().out
    assert len(table.splitlines()) == 2 + 3 * 2 * len(experiments.VARIANTS)
    assert "| sine | 75% | textbook, brute force | 0/1 |" in table
    assert "| sine | 75% | improved | 1/1 |" in table
    assert len(list(tmp_path.glob("experiment_*.png"))) == 3
