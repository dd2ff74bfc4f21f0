"""`stream-te run`."""

from argparse import Namespace

from stream_te.config import Config
from stream_te.errors import ConfigError
from stream_te.live import processes
from stream_te.live.history import History
from stream_te.live.job import Options


def main(options: Namespace) -> None:
    config = Config.load(options.config)
    if options.history_labels and not options.history:
        raise ConfigError("--history-labels needs --history")
    history = options.history and History(options.history, options.history_labels, options.encoding)
    job = Options(options.until_end, history, options.accept_loss)
    if options.addresses or options.process_id is not None:
        addresses = (options.addresses or "").replace(",", ";").replace(";", " ").split()
        if options.processes > 1 or options.process_id not in range(len(addresses)):
            raise ConfigError("--addresses needs --process-id, from 0 on, and no --processes")
        processes.run(config, job, addresses, options.process_id)
    else:
        processes.run(
            config, job, processes.loopback_addresses(options.processes), 0, options.config
        )
