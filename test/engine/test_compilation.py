"""Compiled code is made once, before a run, and survives awkward installations."""

import os
import subprocess
import sys
import textwrap

import icp_registration as icp

PRELUDE = """
import sys, warnings
import numpy as np
import icp_registration as icp
from numba.extending import is_jitted

def kernels():
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("icp_registration")]
    return {v for m in modules for v in vars(m).values() if is_jitted(v)}
"""


def run(script, folder=None, **environment):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
        capture_output=True,
        text=True,
        cwd=folder,
        env=os.environ | environment,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_second_process_compiles_nothing_and_no_option_compiles_later():
    icp.warm_up()
    script = """
        from icp_registration.options.registration import Options
        from icp_registration.options.spec import specs
        icp.warm_up()
        print(sum(sum(k.stats.cache_misses.values()) for k in kernels()))
        before = {k: len(k.signatures) for k in kernels()}
        rng = np.random.default_rng(0)
        box = rng.random((12_000, 3))
        box[np.arange(12_000), np.arange(12_000) % 3] = 0
        single = box.astype("f4")
        choices = [{n: c} for n, s in specs(Options).items() for c in s.choices if n != "method"]
        choices += [{"method": m} for m in specs(Options)["method"].choices[:-1]]
        choices += [{"planar": True}, {"threads": 2, "downsample": False}, {"voxel_size": 1}]
        choices += [{"method": "point_to_point", "estimate_scale": True, "max_distance": 1}]
        for options in choices:
            icp.register(single[:600], np.asfortranarray(box), max_iterations=5, **options)
        tube = (box * (40, 1, 1))[box[:, 0] > 0]
        for points in box[:, :2], (box * 99).astype(int), tube, box[:2], single:
            icp.register(points, points + 1, np.eye(4, dtype="f4").T)
            icp.distances(points, points), icp.stability(points, points, np.eye(4))
            for tracker in icp.Tracker(), icp.Tracker(points):
                tracker.reset(np.eye(4), np.eye(6), clicked=True)
                times = {"t": np.linspace(0, 1e8, len(points)).astype("u4")}
                for k in range(3):
                    tracker.update(icp.Cloud(points + 0.2 * k, fields=times), k)
        print([k.__name__ for k in kernels() if len(k.signatures) != before.get(k, 0)])
    """
    assert run(script).splitlines() == ["0", "[]"]


def test_importing_compiles_nothing_and_needs_no_ros():
    script = """
        [getattr(icp, name) for name in icp.__all__]
        print(sum(len(k.signatures) for k in kernels()), "rclpy" in sys.modules)
    """
    assert run(script) == "0 False"


def test_without_any_writable_cache_it_warns_and_works(tmp_path):
    # Root can write anywhere, so each place for a cache is blocked by a file of that name.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "mine.py").write_text(
        "from icp_registration.compiled import compiled\n@compiled\ndef twice(x): return 2 * x\n"
    )
    script = """
        with warnings.catch_warnings(record=True) as caught:
            import mine
        print(mine.twice(21), caught[0].message)
    """
    blocked = str(tmp_path / "__pycache__" / "cache")
    paths = os.pathsep.join(sys.path)
    output = run(
        script, tmp_path, NUMBA_CACHE_DIR=blocked, XDG_CACHE_HOME=blocked, PYTHONPATH=paths
    )
    assert output.startswith("42") and "NUMBA_CACHE_DIR" in output


def test_what_was_compiled_at_install_time_serves_a_user_with_another_cache(tmp_path):
    header = "from icp_registration.compiled import compiled\n"
    script = "import mine; print(mine.f(), len(mine.f.stats.cache_misses))"
    paths = os.pathsep.join(sys.path)
    for version in "1", "22":
        (tmp_path / "mine.py").write_text(header + f"@compiled\ndef f(): return {version}\n")
        assert run(script, tmp_path, NUMBA_CACHE_DIR="", PYTHONPATH=paths) == f"{version} 1"
        own = str(tmp_path / "own")
        assert run(script, tmp_path, NUMBA_CACHE_DIR=own, PYTHONPATH=paths) == f"{version} 0"


def test_an_edit_to_a_callee_in_another_file_is_not_missed(tmp_path):
    header = "from icp_registration.compiled import compiled\n"
    (tmp_path / "caller.py").write_text(
        header + "from callee import one\n@compiled\ndef f(): return one()\n"
    )
    for value in "1", "22":
        (tmp_path / "callee.py").write_text(header + f"@compiled\ndef one(): return {value}\n")
        paths = os.pathsep.join(sys.path)
        assert run("import caller; print(caller.f())", tmp_path, PYTHONPATH=paths) == value
