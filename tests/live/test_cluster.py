"""Several processes, and several hosts."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests import kafka
from tests.files import COMMAND
from tests.live.conftest import application
from tests.live.rig import Rig, until
from tests.reference import reference_backfill
from tests.traffic import by_id, random_events, random_settings


def two_processes(rig):
    addresses = ";".join(f"127.0.0.1:{kafka.free_port()}" for _ in range(2))
    second, first = (rig.start("--addresses", addresses, "--process-id", index) for index in "10")
    return first.ready(), second


def test_a_slow_worker_slows_reading_and_fills_no_memory(rig):
    first, second = two_processes(rig)
    before = first.metrics()["process_resident_memory_bytes"]
    second.process.send_signal(signal.SIGSTOP)
    padding = {"padding": "x" * 20_000}
    rig.send("applications", [application(f"n{n}", "01-01") | padding for n in range(20_000)])
    time.sleep(1)
    assert first.metrics()["process_resident_memory_bytes"] - before < 200e6, "of 400 MB"
    second.process.send_signal(signal.SIGCONT)
    until(lambda: first.metrics()["answers_total"] == 20_000)
    first.stop()


def test_a_signal_to_any_process_stops_them_all_cleanly(rig):
    first, second = two_processes(rig)
    second.stop()
    assert first.wait() == 0
    assert "stopped" in first.log


def test_three_hosts_give_the_references_values(tmp_path):
    """The scenario runs in a network of its own, so that it changes nothing on this machine."""
    tools = all(map(shutil.which, ["ip", "unshare", "nsenter"])) and not kafka.missing_tool()
    if not tools or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        pytest.skip("needs Java, iproute2 and the right to make network namespaces")
    kafka.fetch_jars()
    subprocess.run(
        ["unshare", "--net", sys.executable, __file__, tmp_path], check=True, timeout=300
    )


def three_hosts(folder):
    def ip(command, *prefix):
        subprocess.run([*prefix, "ip", *command.split()], check=True)

    for command in (
        "link set lo up",
        "link add hub up type bridge",
        "address add 10.0.0.1/24 dev hub",
    ):
        ip(command)
    holders, hosts = [], [[]]
    for number in (2, 3):
        holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
        holders.append(holder)
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        until(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())  # noqa: B023
        hosts.append(["nsenter", f"--net={namespace}"])
        ip(f"link add port{number} up master hub type veth peer name own netns {holder.pid}")
        for command in (
            "link set lo up",
            "link set own up",
            f"address add 10.0.0.{number}/24 dev own",
        ):
            ip(command, *hosts[-1])
    settings = random_settings(13)
    applications, labels = random_events(13, settings)
    with kafka.Broker(folder) as broker:
        rig = Rig(broker.address, folder, settings)
        try:
            rig.send("labels", sorted(labels, key=lambda label: label["matured_at"] or 0))
            rig.send("applications", applications)
            run = [
                *COMMAND,
                "run",
                "--until-end",
                "--addresses",
                "10.0.0.1:2101;10.0.0.2:2101;10.0.0.3:2101",
            ]
            jobs = [
                rig.start(command=[*host, *run, "--process-id", str(i)])
                for i, host in enumerate(hosts)
            ]
            assert [job.wait() for job in jobs] == [0, 0, 0], [job.log for job in jobs]
            assert by_id(rig.read()) == reference_backfill(settings, applications, labels)
        finally:
            rig.close()


if __name__ == "__main__":
    three_hosts(Path(sys.argv[1]))
