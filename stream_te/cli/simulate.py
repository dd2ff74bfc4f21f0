"""`stream-te simulate`."""

import time
from argparse import Namespace

from stream_te.config import Config
from stream_te.config.spans import DAY
from stream_te.formats.decoder import clock
from stream_te.live.feeder import Feeder
from stream_te.simulation import simulate


def main(options: Namespace) -> None:
    feeder = Feeder(Config.load(options.config))
    traffic = simulate(options.days, options.per_day, end=clock())
    for applications, labels in traffic.periods(DAY):
        feeder.send(applications, labels)
        time.sleep(options.seconds / options.days)
    print(
        f"Sent {traffic.applications.height:,} applications and {traffic.labels.height:,} labels."
    )
