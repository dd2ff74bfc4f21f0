"""A batch that the broker refuses is sent again, even if it was the producer's first."""

import polars as pl
import pytest

from stream_te.config import Config
from stream_te.errors import ConfigError
from stream_te.live.cluster import client_settings
from stream_te.live.feeder import Feeder
from tests.kafka.relay import Relay
from tests.live.conftest import application, label

# Only a batch of under five messages has the next one sent behind it.
SMALL_BATCHES = {"batch.num.messages": 2}
NAMES = [f"a{number:02}" for number in range(20)]


@pytest.fixture
def rig(make_rig, own_broker):
    return make_rig(partitions=1, address=own_broker.address)


@pytest.fixture
def relay(rig):
    with Relay(rig.brokers) as relay:
        rig.configure(kafka={"brokers": relay.address})
        yield relay


def test_no_answer_is_lost(rig, relay):
    rig.configure(kafka={"client": SMALL_BATCHES})
    rig.send("applications", [application(name, "01-01") for name in NAMES])
    relay.refuse_first_batch(rig.topics["encodings"])
    rig.run()
    assert [answer["application_id"] for answer in rig.read()] == NAMES
    assert relay.refused == 1


def test_no_reject_that_fills_a_batch_is_lost(rig, relay):
    rig.send("labels", [b"x" * 800_000] * 12)
    relay.refuse_first_batch(rig.topics["rejects"])
    rig.run()
    assert [reject["offset"] for reject in rig.read("rejects")] == list(range(12))
    assert relay.refused == 1


def test_no_simulated_event_is_lost(rig, relay):
    rig.configure(kafka={"client": SMALL_BATCHES})
    relay.refuse_first_batch(rig.topics["applications"])
    applications = pl.DataFrame([application(name, "01-01") for name in NAMES])
    Feeder(Config.load(rig.config)).send(applications, pl.DataFrame([label("a00", "01-02")]))
    assert [event["application_id"] for event in rig.read("applications")] == NAMES
    assert relay.refused == 1


@pytest.mark.parametrize("key", ["max.in.flight", "max.in.flight.requests.per.connection"])
def test_a_config_cannot_undo_it(rig, key):
    rig.configure(kafka={"client": {key: 5}})
    with pytest.raises(ConfigError, match=f"cannot set '{key}'"):
        client_settings(Config.load(rig.config))
