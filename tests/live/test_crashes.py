"""Kill the job at random moments. STREAM_TE_TEST_KILLS sets how often."""

import os
import random
import threading
import time

import polars as pl

from stream_te import backfill
from tests.kafka import free_port
from tests.reference import Reference
from tests.traffic import START, by_id

KILLS = int(os.environ.get("STREAM_TE_TEST_KILLS", "8"))
SETTINGS = {
    "events": {"time_format": "epoch_s"},
    "encoding": {
        "features": ["job", "city"],
        "windows": ["12h", "last300", "last20each"],
        "min_samples": 5,
    },
}


class Traffic:
    """An application every ten seconds of event time, with labels sent ahead and some junk."""

    def __init__(self, rig):
        self.rig, self.rng = rig, random.Random(1)
        self.applications, self.labels, self.unsent, self.junk = [], [], [], 0

    def send_some(self):
        rng, rig = self.rng, self.rig
        for _ in range(3):
            now = START + 10 * len(self.applications)
            head = {"application_id": f"n{len(self.applications)}"}
            self.applications.append(
                head | {"applied_at": now, "job": rng.randrange(5), "city": rng.randrange(40)}
            )
            self.unsent.append(
                head
                | {"is_bad": int(rng.random() < 0.3), "matured_at": now + rng.randrange(2000, 5000)}
            )
        due = [label for label in self.unsent if label["matured_at"] < now + 1500]
        self.unsent = [label for label in self.unsent if label not in due]
        self.labels += due
        rig.send("labels", due)
        rig.send("applications", self.applications[-3:])
        if rng.random() < 0.2:
            self.junk += 1
            rig.send("applications", [f"junk {self.junk}".encode(), rng.choice(self.applications)])

    def send_until(self, stop):
        while not stop.is_set():
            self.send_some()


def test_kills_lose_nothing_double_nothing_and_change_no_value(make_rig):
    rig, rng = make_rig(SETTINGS), random.Random(2)
    traffic = Traffic(rig)
    rig.run()
    for kill in range(KILLS):
        addresses = ";".join(f"127.0.0.1:{free_port()}" for _ in range(2))
        places = [("--addresses", addresses, "--process-id", str(index)) for index in (1, 0)]
        jobs = [rig.start(*place) for place in (places if kill % 3 == 2 else [()])]
        stop = threading.Event()
        sender = threading.Thread(target=traffic.send_until, args=(stop,))
        if kill % 7 == 6:
            time.sleep(rng.uniform(0.3, 1.5))  # somewhere in the recovery
        else:
            if kill % 2:
                traffic.send_some()
            jobs[-1].ready()
            time.sleep(0 if kill % 2 else 0.2)  # half of the starts find nothing new at first
            sender.start()
            time.sleep(rng.uniform(0.02, 0.4))
        victim = rng.choice(jobs)
        assert victim.process.poll() is None, victim.log
        victim.process.kill()
        stop.set()
        if sender.is_alive():
            sender.join()
            assert all(job.wait() for job in jobs), "the rest of a cluster must end too"
        for job in jobs:
            job.process.kill()
            job.wait()
    rig.run()

    served = by_id(rig.read())
    assert served.keys() == {row["application_id"] for row in traffic.applications}
    assert sorted(reject["value"] for reject in rig.read("rejects")) == sorted(
        f"junk {n + 1}" for n in range(traffic.junk)
    )
    assert served == by_id(rig.reproduced())
    assert served == by_id(
        backfill(pl.DataFrame(traffic.applications), pl.DataFrame(traffic.labels), SETTINGS)
    )
    reference = Reference(SETTINGS)
    for row in traffic.applications:
        reference.add_application(row)
    for label in traffic.labels:
        reference.add_label(label)
    for row in rng.sample(traffic.applications, 30):
        answer = reference.answer(row)
        assert {name: served[row["application_id"]][name] for name in answer} == answer
    print(f"{KILLS} kills, {len(served)} answers, {traffic.junk} rejects")
