"""A relay before the real broker, which makes it refuse a topic's first batch of messages.

A broker does that of itself while a partition is new or changes leader, but too seldom to test.
"""

import socket
import threading
import time
from contextlib import suppress

HOST = "127.0.0.1"
PRODUCE = b"\0\0"


class Relay:
    def __init__(self, broker):
        self._server = socket.create_server((HOST, 0))
        self._ports = int(broker.rsplit(":", 1)[1]), self._server.getsockname()[1]
        self.address = f"{HOST}:{self._ports[1]}"
        self._topic, self.refused = None, 0

    def refuse_first_batch(self, topic):
        # With its length, as a request spells it.
        self._topic = bytes([len(topic) + 1]) + topic.encode()

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        while True:
            client, _ = self._server.accept()
            broker = socket.create_connection((HOST, self._ports[0]))
            _in_background(_copy, client, broker, self._request)
            _in_background(_copy, broker, client, self._response)

    def _request(self, frame):
        topic = self._topic
        if not (topic and frame.startswith(PRODUCE) and topic in frame):
            return frame
        self._topic, self.refused = None, self.refused + 1
        # Long enough for the client to send its next batch before it hears of this one.
        time.sleep(0.3)
        return frame.replace(topic, topic.upper(), 1)  # a topic that the broker does not know

    def _response(self, frame):
        """Clients go to the address that the broker advertises."""
        return frame.replace(*(HOST.encode() + port.to_bytes(4) for port in self._ports))


def _copy(source, target, change):
    with source, source.makefile("rb") as stream:
        try:
            while size := stream.read(4):
                target.sendall(size + change(stream.read(int.from_bytes(size))))
        finally:
            target.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    def run():
        with suppress(OSError):
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()
