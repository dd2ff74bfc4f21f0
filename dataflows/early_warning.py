"""The live job, and a step of your own for open loans whose category has turned bad.

python -m bytewax.run dataflows.early_warning
"""

import bytewax.operators as op
from bytewax.connectors.stdio import StdOutSink

from stream_te.live import dataflow

job = dataflow("te.toml")
turned = op.filter("turned", job.alerts(), lambda alert: alert["kind"] == "early_warning")
op.output("causes", op.map("cause", turned, lambda alert: alert["message"]), StdOutSink())
op.output("loans", job.warnings(), StdOutSink())
flow = job.flow
