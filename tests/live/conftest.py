import os

import pytest

from tests.conftest import ROOT
from tests.live.rig import Rig

PLAIN = {
    "encoding": {"features": ["job"], "min_samples": 1, "smoothing": 0, "outputs": ["te", "n"]}
}


@pytest.fixture(autouse=True)
def this_checkout(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


@pytest.fixture
def make_rig(brokers, tmp_path):
    rigs = []

    def make(settings=PLAIN, partitions=3, address=brokers, name=None):
        folder = tmp_path / str(len(rigs))
        folder.mkdir()
        rigs.append(Rig(address, folder, settings, partitions, name))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()


def application(name, day, job="driver"):
    return {"application_id": name, "applied_at": f"2024-{day}T12:00:00Z", "job": job}


def label(name, day, value=1):
    return {"application_id": name, "matured_at": f"2024-{day}T12:00:00Z", "is_bad": value}


def counts(answers):
    found = {answer["application_id"]: answer["job_n_180d"] for answer in answers}
    assert len(found) == len(answers), "an application was answered twice"
    return found
