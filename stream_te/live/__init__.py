"""The live job: Kafka in and out, as a Bytewax dataflow.

`dataflow` is the whole job, with its journal and exactly-once delivery. `encode` is an operator
for a flow of your own.
"""

from stream_te.live.flow import dataflow
from stream_te.live.operator import Encoded, encode

__all__ = ["Encoded", "dataflow", "encode"]
