"""Seeded random settings and events, dense in ties, corrections, voids and window edges."""

import random

import polars as pl

from tests.reference import VOID

START = 1_700_000_000
SPAN = 400
LATENESS = 30


def random_settings(seed):
    rng = random.Random(f"settings {seed}")
    windows = ["40s", "90s", "last7", "last25", "last3each", "last6each", "all"]
    events = {"time_format": "epoch_s", "max_lateness": f"{LATENESS}s"}
    labels = {"void": [VOID], "maturity": "20s", "lag": rng.choice(["0s", "0s", "5s", "45s"])}
    labels["unlabelled"] = rng.choice(["pending", "good"])
    encoding = {
        "features": ["job", "city"],
        "windows": rng.sample(windows, rng.randint(1, 3)),
        "smoothing": rng.choice([0, 2, 0.5, "mass"]),
        "min_samples": rng.choice([0, 1, 3]),
        "prior_window": rng.choice(["60s", "last10", "all"]),
        "outputs": rng.choice([["te", "n"], ["te", "n", "risk"], ["te", "n", "woe", "risk"]]),
    }
    feature = {}
    if rng.random() < 0.5:
        encoding["prior"] = 0.25
    if rng.random() < 0.5:
        events["forget_after"] = "70s"
    if seed % 2:
        encoding["unknown"] = rng.choice(["global", "null", "pessimistic"])
        encoding["missing"] = rng.choice(["category", "global", "null", -1])
        encoding["clock"] = rng.choice(["label", "application"])
        if rng.random() < 0.5:
            encoding["exclude_entity"], events["entity"] = (
                True,
                rng.choice(["phone", ["phone", "device"]]),
            )
        if rng.random() < 0.3:
            labels |= {"kind": "numeric", "range": [-5, 50]}
            encoding["outputs"] = ["te", "n"]
        extras = {
            "job_city": {"cross": ["job", "city"], "windows": [rng.choice(windows)]},
            "band": {"field": "amount", "bins": [10, 25.5], "min_samples": 2},
            "group": {"field": "job", "merge": {"ab": ["a", "b"]}, "other": "rest", "smoothing": 7},
            "town": {"field": "city", "parent": "province", "unknown": "global"},
        }
        feature = {name: extras[name] for name in rng.sample(sorted(extras), 2)}
        encoding["features"] += feature
    return {"events": events, "labels": labels, "encoding": encoding, "feature": feature}


def random_events(seed, settings, count=120):
    """Applications in time order, and their labels."""
    rng = random.Random(f"events {seed}")
    grain = rng.choice([1, 1, 10])
    numeric = settings["labels"].get("kind") == "numeric"
    may_be_untimed = settings["labels"].get("unlabelled") == "good"
    applications, labels = [], []
    for number, time in enumerate(sorted(rng.randrange(0, SPAN, grain) for _ in range(count))):
        city = rng.choice(["x", "y", "z", "w", None, f"new{number}"])
        application = {
            "application_id": rng.choice(["", "é", "Z", "1"]) + f"n{rng.randrange(10**6)}-{number}",
            "applied_at": START + time,
            "job": rng.choice(["a", "a", "a", "b", "c", "d", None]),
            "city": city,
            "province": {"x": "p", "y": "p", None: None}.get(city, "q"),
            "amount": rng.choice([None, 3, 10, 20.5, 25.5, 99]),
            "phone": rng.choice([None, "p1", "p2", "p3"]),
            "device": rng.choice([None, "d1", "d2"]),
        }
        applications.append(application)
        for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
            value = rng.choice([0, -4.5, 0.1, 33.333333]) if numeric else rng.choice([0, 0, 1])
            value = VOID if rng.random() < 0.08 else value
            known = START + time + rng.randrange(0, 61, grain)
            untimed = rng.random() < 0.1 and (value != 0 or may_be_untimed)
            label = {"is_bad": value, "matured_at": None if untimed else known}
            labels.append({"application_id": application["application_id"], **label})
    return applications, labels


def frames(applications, labels):
    labels = [label | {"is_bad": str(label["is_bad"])} for label in labels]
    schema = {"application_id": pl.String, "is_bad": pl.String, "matured_at": pl.Int64}
    return pl.DataFrame(applications, infer_schema_length=None), pl.DataFrame(labels, schema)


def by_id(answers):
    """Answers, as a frame or as mappings, without their ids and times."""
    rows = answers.to_dicts() if isinstance(answers, pl.DataFrame) else answers
    found = {
        row["application_id"]: {
            name: value
            for name, value in row.items()
            if name not in ("application_id", "applied_at")
        }
        for row in rows
    }
    assert len(found) == len(rows), "an application was answered twice"
    return found


def arrivals(seed, applications, labels, *, label_delay=0):
    """Both kinds of event in one disordered stream of ("application" | "label", event).

    Applications are up to LATENESS out of order. Labels come at their times, or else with their
    applications, unless `label_delay` holds some back.
    """
    rng = random.Random(f"arrivals {seed}")
    stream = [
        (row["applied_at"] + rng.uniform(0, LATENESS), "application", row) for row in applications
    ]
    times = {row["application_id"]: time for time, _, row in stream}
    for label in labels:
        due = label["matured_at"] or times[label["application_id"]]
        delay = rng.uniform(0, label_delay) if label_delay and rng.random() < 0.4 else -0.5
        stream.append((due + delay, "label", label))
    return [(kind, event) for _, kind, event in sorted(stream, key=lambda item: item[0])]


def batches(seed, stream):
    """The stream cut at random into runs of one kind."""
    rng = random.Random(f"batches {seed}")
    cut = rng.choice([0, 0.3, 1])
    runs = []
    for kind, event in stream:
        if not runs or runs[-1][0] != kind or rng.random() < cut:
            runs.append((kind, []))
        runs[-1][1].append(event)
    return runs
