"""The live job, and a step of your own for applications that are part of a ring.

python -m bytewax.run dataflows.anti_fraud
"""

import bytewax.operators as op
from bytewax.connectors.stdio import StdOutSink

from stream_te.live import dataflow

job = dataflow("te.toml")
flagged = op.filter("flagged", job.encodings(), lambda answer: bool(answer.get("flags")))
# An answer starts with its id.
notes = op.map("note", flagged, lambda a: f"review {next(iter(a.values()))!r}: {a['flags']}")
op.output("review", notes, StdOutSink())
flow = job.flow
