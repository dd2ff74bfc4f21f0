"""Small stories for the detectors. Times are whole seconds."""

import random

import polars as pl

from stream_te import backfill
from tests.reference import VOID

START, MINUTE, HOUR, DAY = 1_600_000_000, 60, 3_600, 86_400
JOBS = [f"job{index}" for index in range(12)]
CHANNELS, CHANNEL_WEIGHTS = ["web", "app", "shop", "kiosk"], [60, 30, 9.5, 0.5]


def settings(**tables):
    events = {"time_format": "epoch_s", "entity": "phone"}
    base = {"events": events, "encoding": {"features": ["job", "channel"]}}
    return {name: base.get(name, {}) | tables.get(name, {}) for name in base | tables}


def application(rng, time, **fields):
    name = f"a{rng.getrandbits(60)}"
    channel = rng.choices(CHANNELS, CHANNEL_WEIGHTS)[0]
    usual = {"job": rng.choice(JOBS), "channel": channel, "phone": f"p{name}", "ring": False}
    return {"application_id": name, "applied_at": time, **usual, **fields}


def honest(days, per_day=500, seed=0, start=START):
    rng = random.Random(f"honest {seed}")
    times = sorted(start + rng.randrange(int(days * DAY)) for _ in range(int(days * per_day)))
    return [application(rng, time) for time in times]


def ring(start, size=40, step=90, **fields):
    """A field may be a function of the application's place in the ring."""
    rng = random.Random(f"ring {start}")
    return [
        application(
            rng, start + index * step, ring=True,
            **{name: value(index) if callable(value) else value for name, value in fields.items()},
        )
        for index in range(size)
    ]  # fmt: skip


def labels_for(applications, bad_rate, delay=(DAY, 20 * DAY), seed=0):
    rng = random.Random(f"labels {seed}")
    return [
        label(row, int(rng.random() < bad_rate(row)), row["applied_at"] + rng.randint(*delay))
        for row in applications
    ]


def label(row, value, time):
    return {"application_id": row["application_id"], "is_bad": value, "matured_at": time}


def in_order(events, field="applied_at"):
    return sorted(events, key=lambda event: event[field])


def label_table(labels):
    schema = {"application_id": pl.String, "is_bad": pl.String, "matured_at": pl.Int64}
    return pl.DataFrame([own | {"is_bad": str(own["is_bad"])} for own in labels], schema)


def run(applications, labels=(), config=None):
    """The answers in time order with the column `ring`, and the episodes."""
    table = pl.DataFrame(in_order(applications), infer_schema_length=None)
    return backfill(table, label_table(labels), config or settings(), keep="ring", alerts=True)


def caught_at(answers, kind):
    """For each application of the ring, whether it has this flag."""
    return answers.filter("ring")["flags"].list.contains(kind).to_list()


def turmoil(seed, length=6_000):
    """Settings, applications and labels with ties, corrections and every alert, minutes apart."""
    rng = random.Random(f"turmoil {seed}")
    config = settings(
        events={"entity": ["phone", "device"], "forget_after": "60s", "max_lateness": "20s"},
        labels={"void": [VOID], "lag": rng.choice(["0s", "3s"]), "maturity": "30s"},
        encoding={
            "features": ["job", "channel", "city"],
            "windows": [["200s"], ["200s"], ["last300"], ["last40each", "200s"]][seed % 4],
            "prior_window": "200s",
            "min_samples": 5,
            "outputs": ["te", "n", "flags"],
            "exclude_entity": seed % 3 == 1,
            "clock": "application" if seed % 5 == 4 else "label",
        },
        alerts={
            "fast": "5s",
            "slow": "30s",
            "quiet": "10s",
            "baseline": "200s",
            "false_alerts": 999,
        },
        feature={"city": {"parent": "channel"}} if seed % 2 else {},
    )
    applications, labels, grain = [], [], rng.choice([1, 2])
    for time in range(START, START + length, grain):
        if time % 100 == 0 or not applications:
            target, sour = rng.choice([*JOBS, f"job{time}"]), rng.choice(CHANNELS[:3])
        if time % 1_500 > 1_250:
            continue
        crowd = [{} for _ in range(rng.randrange(5 * grain))]
        if time % 100 < 14:
            attacks = [{"job": target}, {"phone": f"x{time // 300}"}, {"city": f"c{rng.random()}"}]
            crowd += [attacks[time // 100 % 3]] * rng.randrange(1, 4)
        for fields in crowd:
            usual = {
                "city": rng.choice([None, f"c{int(40 ** rng.random())}"]),
                "device": rng.choice([None, f"d{time // 10}-{rng.randrange(60)}"]),
            }
            applications.append(row := application(rng, time, **(usual | fields)))
            chance = 0.6 if row["channel"] == sour and time % 500 < 100 else 0.05
            for _ in range(rng.choice([0, 1, 1, 1, 1, 2])):
                value = VOID if rng.random() < 0.05 else int(rng.random() < chance)
                labels.append(label(row, value, time + rng.randrange(40)))
    return config, applications, in_order(labels, "matured_at")
