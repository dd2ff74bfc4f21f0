import os
from pathlib import Path

import pytest

from tests import kafka

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
# The real data sets are no part of the repository, so CI may lack them too.
NO_SHARED_DATA = "the shared folder is absent"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and os.environ.get("CI") and "shared" not in str(report.longrepr[-1]):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip(NO_SHARED_DATA)
    return SHARED


@pytest.fixture(scope="session")
def own_broker(tmp_path_factory):
    """A broker that tests may freeze and restart."""
    if tool := kafka.missing_tool():
        pytest.skip(f"a Kafka broker needs Java and Maven, and there is no {tool}")
    with kafka.Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def brokers(request):
    return os.environ.get("STREAM_TE_TEST_BROKERS") or request.getfixturevalue("own_broker").address
