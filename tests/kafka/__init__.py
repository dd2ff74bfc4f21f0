"""A real Apache Kafka broker on loopback, for tests and benchmarks."""

import base64
import shutil
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

JARS = Path(__file__).parents[2] / ".kafka"
USER, PASSWORD = "encoder", "a-test-secret"


def missing_tool():
    needed = ["java", "keytool"] + ([] if (JARS / "complete").exists() else ["mvn"])
    return next((tool for tool in needed if not shutil.which(tool)), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_jars():
    if not (JARS / "complete").exists():
        pom = Path(__file__).with_name("pom.xml")
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={JARS}"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True, timeout=900)
        (JARS / "complete").touch()


class Broker:
    """One KRaft node. `address` is plain; `secure_address` wants TLS and a password."""

    def __init__(self, folder):
        fetch_jars()
        self.folder, self._process = Path(folder), None
        plain, secure, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        self.address, self.secure_address = plain, secure
        self.certificate = self.folder / "broker.pem"
        store = [
            "-keystore",
            self.folder / "broker.p12",
            "-storepass",
            PASSWORD,
            "-alias",
            "broker",
        ]
        subject = ["-dname", "CN=localhost", "-ext", "san=ip:127.0.0.1", "-keyalg", "EC"]
        self._run("keytool", "-genkeypair", *store, *subject)
        self._run("keytool", "-exportcert", "-rfc", "-file", self.certificate, *store)
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{plain},SASL_SSL://{secure}",
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.location": self.folder / "broker.p12",
            "ssl.keystore.password": PASSWORD,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_{USER}="{PASSWORD}";',
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 2,
            "group.initial.rebalance.delay.ms": 0,
            "log.index.size.max.bytes": 1 << 20,
        }
        self._properties = self.folder / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = [
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster}",
            "-c",
            self._properties,
        ]
        self._run(*self._java(), *tool)

    def start(self):
        with (self.folder / "broker.log").open("ab") as log:
            command = [*self._java(), "kafka.Kafka", self._properties]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        admin, deadline = (
            AdminClient({"bootstrap.servers": self.address, "log_level": 0}),
            time.monotonic() + 120,
        )
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                if admin.list_topics(timeout=1).brokers:
                    return
            except KafkaException:
                continue
        self.stop()
        raise RuntimeError(
            "Kafka did not start:\n" + (self.folder / "broker.log").read_text()[-3000:]
        )

    def stop(self, how=signal.SIGKILL):
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    @contextmanager
    def frozen(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _java(self):
        return [
            "java",
            "-Xmx1g",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            f"{JARS}/*",
        ]

    def _run(self, *command):
        subprocess.run(command, check=True, capture_output=True, timeout=120)
