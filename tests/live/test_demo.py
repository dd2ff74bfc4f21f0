import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.files import COMMAND
from tests.live.conftest import counts


def demo(command, folder, *arguments):
    done = subprocess.run(
        [*command, "demo", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "live answers equal a backfill" in done.stdout
    bars = [line.count("#") for line in done.stdout.splitlines() if "#" in line]
    assert bars[-1] > 3 * bars[5]
    assert "ALERT early_warning" in done.stdout
    assert "ALERT entity_probing" in done.stdout
    assert not list(folder.iterdir())
    return done.stdout


def test_the_demo_on_a_real_cluster(brokers, tmp_path):
    assert brokers in demo(COMMAND, tmp_path, "--brokers", brokers)


def test_a_wheel_runs_the_demo_from_another_folder(tmp_path, monkeypatch):
    pytest.importorskip("pip")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, ROOT], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")],
        check=True,
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (tmp_path / "elsewhere").mkdir()
    demo([tmp_path / "site/bin/stream-te"], tmp_path / "elsewhere")
    assert list((tmp_path / "site").rglob("*.nbi")), (
        "the wheel's own kernels were not used and cached"
    )


def test_the_simulator_feeds_a_running_job(rig):
    assert rig.command("simulate", "--days", 20, "--per-day", 10, "--seconds", 1) == 0
    rig.run()
    assert len(counts(rig.read())) == len(rig.read("applications")) > 200
    assert rig.read("rejects") == []
