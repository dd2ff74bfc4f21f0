"""State that a release stored opens whole. The folders in `tests/states` are never changed.

Each has compacted segments and a log left by a kill, history, late and waiting labels, and
`served.jsonl`: the messages that its job published.
"""

import json
import shutil

import pytest

from stream_te.journal.manifest import FORMAT, read_manifest
from tests.conftest import ROOT
from tests.traffic import by_id

STATES = ROOT / "tests/states"


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_it_reproduces_explains_and_resumes(make_rig, version, capsys):
    folder = STATES / f"format-{version}"
    served = list(map(json.loads, (folder / "served.jsonl").read_text().splitlines()))
    manifest = read_manifest(folder / "state")
    rig = make_rig(manifest.segments[-1].settings, name=manifest.job["group"])
    shutil.copytree(folder / "state", rig.state)
    assert by_id(rig.reproduced()) == by_id(served)
    capsys.readouterr()
    assert rig.command("explain", served[-1]["application_id"], "--json") == 0
    assert json.loads(capsys.readouterr().out)["served"] == served[-1]

    # The topics are new ones, hence --accept-loss. The label of "awaited" is waiting in the state.
    time = manifest.segments[0].newest + 1000 * 10**6
    loans = [
        {"application_id": name, "applied_at": time // 10**6 + delay, "job": "pilot"}
        for name, delay in (("awaited", 0), ("next", 20))
    ]
    rig.send("applications", loans)
    rig.run("--accept-loss")
    answers = by_id(rig.read())
    assert (answers["next"]["job_n_all"], answers["next"]["job_te_all"]) == (1, 1.0)
    assert 0 < answers["awaited"]["global_te_all"] < 1
    assert by_id(rig.reproduced()) == by_id(served) | answers
