"""Flags, alerts and warnings follow from the order of queries and the labels, and nothing else."""

import pickle
import random
from bisect import bisect_left

import polars as pl
import pytest

from benchmarks.alerts.cost import array_bytes
from stream_te import Config, Encoder
from stream_te.alerts import loans, probing, recent, rings
from stream_te.alerts.frames import one_per_episode
from stream_te.alerts.records import EARLY_WARNING, FLAGS
from stream_te.core import sweep
from stream_te.core.recipes import share_out
from stream_te.core.shard import Shard
from stream_te.engine.assembly import Assembler, Questions
from stream_te.engine.intake import Intake, LabelNews
from stream_te.formats.decoder import Decoder, application_names, clock, label_names
from stream_te.formats.tables import ValueTable
from tests.alerts.scenes import DAY, START, honest, in_order, label, run, settings, turmoil

SEEDS = range(8)


class Cluster:
    """Shards that hear of the ledger only through pickles."""

    def __init__(self, settings, shards=1, forgets=False):
        self.config = config = Config(settings).reporting_alerts()
        self.intake, self.decoder, self.forgets = Intake(config), Decoder(config), forgets
        recipes = pickle.loads(pickle.dumps(share_out(config, shards)))
        self.shards, self.assembler = list(map(Shard, recipes)), Assembler(config, recipes)
        self.frames = []

    def play(self, steps, labels):
        """Each step is a batch of applications, which get their labels before they are answered."""
        by_loan, ledger = {}, self.intake.ledger
        for known in labels:
            by_loan.setdefault(known["application_id"], []).append(known)
        for step in steps:
            table = ValueTable.of_records(step, application_names(self.config))
            batch = self.decoder.applications(table, clock())
            new = self.intake.add_applications(batch, table.faults, LabelNews()).new
            for shard in self.shards:
                shard.obey(pickle.loads(pickle.dumps(new.narrow(shard.recipes.sources))))
            own = [known for row in step for known in by_loan.get(row["application_id"], ())]
            batch = self.decoder.labels(
                ValueTable.of_records(own, label_names(self.config)), clock()
            )
            self.intake.add_labels(batch, batch.usable, LabelNews())
            for tape in ledger.tapes(*ledger.release()):
                self.answer(tape)
            if self.forgets and (order := ledger.forget()):
                for shard in self.shards:
                    shard.obey(order)
        answers, alerts, warnings = map(pl.concat, zip(*self.frames, strict=True))
        return answers.sort("applied_at", "application_id"), alerts, warnings

    def answer(self, tape):
        ledger, assembler = self.intake.ledger, self.assembler
        values = pickle.loads(pickle.dumps([shard.obey(tape) for shard in self.shards]))
        questions = Questions.of(ledger, tape)
        answers = assembler.answers(questions, values, questions.served(assembler.refusals(values)))
        warnings = assembler.warnings(values, ledger.store.id_lookup())
        self.frames.append((answers, assembler.alerts(values), warnings))


def cut(rows, seed, longest):
    rng, start = random.Random(seed), 0
    while start < len(rows):
        yield rows[start : (start := start + rng.randint(1, longest))]


def assert_same(results, others):
    assert set(results[1]["kind"]) == {*FLAGS, EARLY_WARNING}
    for frame, other in zip(results, others, strict=True):
        assert frame.height
        assert frame.equals(other)


def tidy_often(monkeypatch):
    monkeypatch.setattr(sweep, "_QUERIES_PER_TAPE", 37)
    monkeypatch.setattr(sweep, "_MOST_OPS", 200)
    monkeypatch.setattr(rings, "_RENUMBER_AT", 1_000)
    monkeypatch.setattr(probing, "_FEW_ENTITIES", 0)
    monkeypatch.setattr(recent, "_SPARE", recent.LOOKAHEAD)
    monkeypatch.setattr(loans, "_FEW", 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_batches_shards_forgetting_and_the_order_of_ties_change_nothing(seed, monkeypatch):
    config, applications, labels = turmoil(seed, length=3_000)
    whole = Cluster(config).play([applications], labels)
    answers, episodes = run(applications, labels, config)
    assert answers.drop("ring").sort("applied_at", "application_id").equals(whole[0])
    assert episodes.equals(one_per_episode([whole[1]]))
    random.Random(seed).shuffle(applications)
    tidy_often(monkeypatch)
    steps = cut(in_order(applications), seed, 80)
    assert_same(whole, Cluster(config, 2 + seed % 2, forgets=True).play(steps, labels))


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_a_disordered_stream_replays_alike(seed, monkeypatch):
    config, applications, labels = turmoil(seed, length=3_000)
    rng = random.Random(seed)
    applications.sort(key=lambda row: row["applied_at"] + rng.expovariate(0.3) % 20)
    steps = list(cut(applications, seed, 40))
    first = Cluster(config).play(steps, labels)
    tidy_often(monkeypatch)
    assert_same(first, Cluster(config, 3, forgets=True).play(steps, labels))


def test_a_run_of_bad_labels_outlasts_its_rows():
    config = settings(
        events={"forget_after": "1h", "max_lateness": "1h"},
        encoding={"windows": ["last600"], "outputs": ["n"]},
    )
    steps = [honest(1, per_day=400, seed=day, start=START + day * DAY) for day in range(40)]
    for day in range(4, 39):
        steps[day] = [row for row in steps[day] if row["channel"] != "app"]
    sour = [row for day in (3, 39) for row in steps[day] if row["channel"] == "app"]
    bad = {row["application_id"] for row in sour[80:90] + sour[-100:]}
    labels = [
        label(row, int(row["application_id"] in bad), row["applied_at"]) for s in steps for row in s
    ]
    kept, forgotten = (Cluster(config, forgets=f).play(steps, labels)[1] for f in (False, True))
    (time,) = kept.filter(kind=EARLY_WARNING, category="app", status="open")["time"]
    assert time.timestamp() > START + 39 * DAY
    assert kept.equals(forgotten)


@pytest.mark.parametrize("seed", [0, 1, 4, 5])
def test_nothing_older_than_the_lifetime_matters(seed):
    config, applications, labels = turmoil(seed)
    whole = Cluster(config).play([applications], labels)
    start = START + 506 + 100 * seed  # in the middle of an attack
    kept = applications[bisect_left(applications, start, key=lambda row: row["applied_at"]) :]
    shortened = Cluster(config).play([kept], labels)
    since = pl.lit(start * 10**6 + Config(config).lifetime).cast(pl.Datetime("us", "UTC"))
    times = (pl.col("applied_at"), pl.coalesce("end", "time"), pl.col("warned_at"))
    late = [
        [frame.filter(time >= since) for frame, time in zip(results, times, strict=True)]
        for results in (whole, shortened)
    ]
    assert_same(*late)
    assert not whole[1].filter(pl.col("time").dt.epoch("s") >= start).equals(shortened[1])


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_flags_and_openings_know_nothing_of_the_future(seed):
    config, applications, labels = turmoil(seed, length=2_000)
    answers, episodes = run(applications, labels, config)
    for time in episodes["time"][:: episodes.height // 6]:
        count = (answers["applied_at"] <= time).sum()
        ids = {row["application_id"] for row in applications[:count]}
        known = [
            x for x in labels if x["matured_at"] < time.timestamp() and x["application_id"] in ids
        ]
        so_far = run(applications[:count], known, config)
        assert so_far[0].equals(answers[:count])
        assert so_far[1]["alert_id"].equals(episodes.filter(pl.col("time") <= time)["alert_id"])


def test_an_encoder_fed_one_by_one_tells_what_a_backfill_does():
    config, applications, labels = turmoil(0, length=1_200)
    answers, episodes = run(applications, labels, config)
    encoder = Encoder(config, alerts=True)
    by_loan = {row["application_id"]: [] for row in applications}
    for known in labels:
        by_loan[known["application_id"]].append(known)
    flags, last = [], {}
    for row in applications:
        flags.append(encoder.encode(row)["flags"])
        encoder.learn(by_loan[row["application_id"]])
        for alert in encoder.take_alerts():
            assert (alert["alert_id"] in last) == (alert["status"] == "closed")
            last[alert["alert_id"]] = alert["message"]
    assert flags == answers["flags"].to_list()
    assert last == dict(episodes["alert_id", "message"].rows())
    assert len(last) > 5


@pytest.mark.parametrize("forgets", [True, False])
def test_memory_is_bounded_under_ever_new_entities(forgets):
    events = {"forget_after": "5d"} if forgets else {}
    config = settings(events=events, encoding={"windows": ["10d"]}, alerts={"baseline": "6d"})
    encoder, entities, sizes = Encoder(config, alerts=True), [], []
    shard = encoder._job.shard
    for day in range(240):
        rows = honest(1, per_day=300, seed=day, start=START + day * DAY)
        encoder.encode([row | {"job": row["phone"]} for row in rows])
        entities.append(shard.rings.probing.entities.size)
        sizes.append(array_bytes(shard.rings) + array_bytes(shard._loans))
    assert max(entities) < 8_000
    assert (max(sizes[160:]) < 1.15 * max(sizes[80:160])) == forgets
