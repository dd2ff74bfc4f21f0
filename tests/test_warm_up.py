"""No event waits for a kernel to compile or load."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from numba.core.dispatcher import Dispatcher

from stream_te import Encoder
from tests.alerts import scenes
from tests.files import merged

SPELLED = {
    "events": {"time_format": "%d/%m/%Y %H:%M:%S"},
    "labels": {"bad": ["late"], "good": ["paid"]},
    "encoding": {"unknown": "pessimistic"},
}


def loaded_kernels():
    modules = [own for name, own in list(sys.modules.items()) if name.startswith("stream_te")]
    kernels = (own for module in modules for own in vars(module).values())
    return {
        (own.__module__, own.__name__, str(types))
        for own in kernels
        if isinstance(own, Dispatcher)
        for types in own.signatures
    }


def spelled(event):
    time = "applied_at" if "applied_at" in event else "matured_at"
    stamp = datetime.fromtimestamp(event[time], UTC).strftime(SPELLED["events"]["time_format"])
    word = {"is_bad": "late" if event["is_bad"] == 1 else "paid"} if "is_bad" in event else {}
    return event | {time: stamp} | word


def kernels_loaded_late(seed, alerts, respell):
    settings, applications, labels = scenes.turmoil(seed, 900)
    labels = [label | {"is_bad": str(label["is_bad"])} for label in labels]
    if respell:
        settings = merged(settings, **SPELLED)
        applications, labels = (list(map(spelled, own)) for own in (applications, labels))
    encoder = Encoder(settings, alerts=alerts, on_reject=[].append)
    early = loaded_kernels()
    for turn, start in enumerate(range(0, len(applications), 60)):
        part = applications[start : start + 60]
        ids = {row["application_id"] for row in part}
        own = [label for label in labels if label["application_id"] in ids]
        for call, events in ((encoder.encode, part), (encoder.learn, own)):
            batch = [None, list, pl.DataFrame, pd.DataFrame][turn % 4]
            for given in [batch(events[::-1])] if batch else events:
                call(given)
    assert min(encoder.counts["answers"], encoder.counts["labels"]) > len(applications) / 4
    return loaded_kernels() - early


@pytest.mark.parametrize("case", [(0, False, False), (3, True, False), (4, False, True)])
def test_an_encoder_has_loaded_every_kernel_that_its_events_need(case):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        assert fresh.submit(kernels_loaded_late, *case).result() == set()
