"""Messages for the rejects topic."""

import base64
from collections import Counter
from typing import Any

import msgspec

from stream_te.formats.faults import Fault
from stream_te.live.fetch import origin
from stream_te.live.publisher import Outgoing

# Under a broker's default limit, or one huge message would stop the job at every start.
_LARGEST_REJECT = 900_000
_LONGEST_CAUSE = 2_000


class Rejects:
    def __init__(self, topic: str) -> None:
        self.outgoing = Outgoing(topic)
        self.kinds: Counter[str] = Counter()

    def add(
        self, topic: str, ticket: int, fault: Fault, value: bytes, *, rebuilt: bool = False
    ) -> None:
        """A negative ticket has no origin. A `rebuilt` value has only the configured fields."""
        partition, offset = origin(ticket) if ticket >= 0 else (None, None)
        reject: dict[str, Any] = {
            "topic": topic,
            "partition": partition,
            "offset": offset,
            "kind": fault.kind,
            "field": fault.column,
            "cause": fault.cause[:_LONGEST_CAUSE].encode(errors="replace").decode(),
        } | ({"rebuilt": True} if rebuilt else {})
        try:
            message = msgspec.json.encode(reject | {"value": value.decode()})
        except UnicodeDecodeError:
            message = b""
        if not 0 < len(message) <= _LARGEST_REJECT:
            fitting = value[: _LARGEST_REJECT // 4 * 3]
            reject |= {"truncated_from": len(value)} if len(fitting) < len(value) else {}
            message = msgspec.json.encode(
                reject | {"value_base64": base64.b64encode(fitting).decode()}
            )
        self.kinds[fault.kind] += 1
        self.outgoing.keys.append(f"{topic}:{partition}:{offset}".encode())
        self.outgoing.values.append(message)
