"""A lone mapping may take a quicker way than a list of one, and must come out the same."""

import copy
import pickle
import random
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from stream_te import Encoder
from stream_te.alerts import rings
from stream_te.alerts.records import FLAGS, PROBING
from stream_te.core import express
from stream_te.engine.shortcut import Shortcut
from tests.alerts import scenes
from tests.files import merged
from tests.traffic import arrivals, random_events, random_settings


@pytest.fixture
def taken(monkeypatch):
    """How many events of each kind took the quick way."""
    counts = Counter()

    def counted(name):
        method = getattr(Shortcut, name)

        def call(shortcut, record):
            result = method(shortcut, record)
            counts[name] += bool(result)
            return result

        monkeypatch.setattr(Shortcut, name, call)

    counted("answer")
    counted("learn")
    return counts


def both_ways(settings, stream, taken):
    rejects = [], []
    alone, listed = (Encoder(settings, on_reject=own.append) for own in rejects)
    taken.clear()
    answers = []
    for kind, event in stream:
        if kind == "label":
            alone.learn(event)
            listed.learn([event])
        else:
            answers.append(alone.encode(event))
            assert [answers[-1]] == (listed.encode([event]) or [None]), event
        assert alone.counts == listed.counts
    assert rejects[0] == rejects[1]
    return answers


@pytest.mark.parametrize("seed", range(60))
def test_repeats_orphans_and_stragglers_among_ordinary_events(seed, taken, monkeypatch):
    monkeypatch.setattr(express, "_EVENTS_AT_ONCE", 5)
    monkeypatch.setattr(express, "_OPS", 3)
    rng, settings = random.Random(seed), random_settings(seed)
    windows = rng.sample(["40s", "90s", "last7", "last25", "all"], 2)
    simple = {"windows": windows, "clock": "label", "exclude_entity": False, "unknown": "null"}
    settings = merged(settings, encoding=simple, labels={"unlabelled": "pending"})
    settings["feature"].get("job_city", {}).pop("windows", None)
    applications, labels = random_events(seed, settings, 300)
    stream = arrivals(seed, applications, labels, label_delay=20)
    in_order = iter(applications)
    stream = [(kind, own if kind == "label" else next(in_order)) for kind, own in stream]
    for _ in range(15):
        stream.insert(rng.randrange(len(stream)), rng.choice(stream))
        at = rng.randrange(len(stream) - 40)
        stream.insert(at + rng.choice([3, 40]), stream.pop(at))
    early = rng.randrange(40)
    stream.insert(early, ("label", labels[early] | {"application_id": "nobody"}))
    both_ways(settings, stream, taken)
    assert taken["answer"] > 3


@pytest.mark.parametrize("seed", range(40))
def test_any_settings(seed, taken):
    settings = random_settings(seed)
    stream = arrivals(seed, *random_events(seed, settings), label_delay=20)
    assert any(both_ways(settings, stream, taken))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_goes_on_as_its_original_does(clone):
    applications = scenes.honest(1)
    original = Encoder(scenes.settings(encoding={"min_samples": 1}))

    def go_on(encoder, part):
        for application in part:
            yield encoder.encode(application)
            encoder.learn(
                scenes.label(application, application["job"] < "job5", application["applied_at"])
            )

    list(go_on(original, applications[:100]))
    answers = list(go_on(clone(original), applications[100:]))
    assert answers == list(go_on(original, applications[100:]))
    assert answers[-1]["channel_n_180d"] > 0


def without_entities(settings):
    events = {name: value for name, value in settings["events"].items() if name != "entity"}
    return settings | {"events": events}


@pytest.mark.parametrize("adapt", [dict, without_entities])
def test_flags_of_a_ring(adapt, taken):
    ring = scenes.ring(scenes.START + 9 * scenes.DAY, channel="kiosk", phone="one")
    stream = [("application", own) for own in scenes.in_order(scenes.honest(10) + ring)]
    answers = both_ways(adapt(scenes.settings()), stream, taken)
    assert sum(bool(answer["flags"]) for answer in answers) > 20
    assert taken["answer"] == len(stream)


@pytest.mark.parametrize("seed", [0, 2, 5, 6])
def test_flags_through_episodes_blocks_and_forgetting(seed, taken, monkeypatch):
    monkeypatch.setattr(express, "_EVENTS_AT_ONCE", 40)
    monkeypatch.setattr(rings, "_RENUMBER_AT", 300)
    settings, applications, labels = scenes.turmoil(seed, 1_800)
    stream = [("label", own) for own in labels] + [("application", own) for own in applications]
    stream.sort(key=lambda event: event[1].get("applied_at") or event[1]["matured_at"] + 0.5)
    answers = both_ways(without_entities(settings), stream, taken)
    assert {flag for answer in answers for flag in answer["flags"]} == set(FLAGS) - {PROBING}
    assert taken["answer"] > len(answers) / 2


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize("repeated_hour", ["error", "later"])
def test_spellings_and_changes_of_the_clock(zone, repeated_hour, taken):
    rng = random.Random(0)
    jobs = [
        *("Driver", " driver", "ＤＲＩＶＥＲ", "司机", "é", "é", "a\0b", "\ud800", "", None),
        *(42, 42.0, "42.0", Decimal("42.00"), True, [1], "x" * 1025, " " * 20_000 + "driver"),
    ]
    stream = []
    for day in ("2024-03-10", "2024-04-07", "2024-10-06", "2024-11-03"):
        for minute in range(0, 300, 5):
            local = f"{day} {minute // 60:02}:{minute % 60:02}"
            typed = datetime.fromisoformat(local)
            time = rng.choice(
                [local] * 20 + [typed, typed.replace(tzinfo=UTC), "soon", "2999-01-01"]
            )
            name = rng.choice([local] * 20 + [f" {minute}.0", "1.2e+17", "a+b", None])
            job = {rng.choice(["job", "job", "Job", "other"]): rng.choice(jobs)}
            value = rng.choice([0, 1, "Yes", 1.0, False, None, "maybe"])
            known = rng.choice([time, time, time, day, None])
            stream.append(("application", {"application_id": name, "applied_at": time} | job))
            stream.append(("label", {"application_id": name, "is_bad": value, "matured_at": known}))
    settings = {
        "events": {"timezone": zone, "repeated_hour": repeated_hour},
        "encoding": {"features": ["job"], "min_samples": 1},
    }
    both_ways(settings, stream, taken)
    assert min(taken["answer"], taken["learn"]) > 10
