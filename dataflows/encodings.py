"""The live job, from `te.toml` in the working folder: python -m bytewax.run dataflows.encodings"""

from stream_te.live import dataflow

flow = dataflow("te.toml").flow
