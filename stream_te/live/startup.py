"""Make the journal, the progress topic and the settings agree before anything is answered."""

import logging
import zlib

import msgspec

from stream_te.config import Config
from stream_te.errors import StateError
from stream_te.journal.manifest import Commit
from stream_te.journal.writer import Journal, job_names
from stream_te.live.cluster import progress_topic

log = logging.getLogger("stream_te")

_NEW_JOB = "To start afresh and answer the topics again, use a new kafka.group and state.dir"


def settings_checksum(config: Config) -> int:
    return zlib.crc32(msgspec.json.encode(config.value_settings, order="sorted"))


def check_names(config: Config, journal: Journal) -> None:
    for key, name in job_names(config).items():
        if journal.manifest.job[key] != name:
            raise StateError(
                f"the state in {journal.folder} belongs to a job with kafka.{key} = "
                f"{journal.manifest.job[key]!r}, not {name!r}. {_NEW_JOB}"
            )


def check_owner(config: Config, journal: Journal, commits: list[Commit]) -> None:
    """Refuse to answer from windows that did not see what this group has already read."""
    if commits and commits[-1].state != journal.manifest.state:
        problem = "is missing" if journal.is_new else "is not the one that it ran with"
        raise StateError(
            f"the group {config.kafka.group!r} has committed {commits[-1].step:,} steps, and its "
            f"state in {journal.folder} {problem}. Put the state or a backup there. {_NEW_JOB}"
        )


def committed_step(
    config: Config, journal: Journal, commits: list[Commit], *, accept_loss: bool
) -> int:
    """The last step that consumers can see. The journal's later one, if any, never happened."""
    known = journal.snapshot.last.step if journal.snapshot else 0
    in_kafka = commits[-1].step if commits else 0
    if in_kafka < known and not accept_loss:
        raise StateError(
            f"the state in {journal.folder} is at step {known:,}, but the topic "
            f"{progress_topic(config)!r} ends at step {in_kafka:,}: it was deleted, or this is "
            "another cluster. If this state is the newest there is, run once with --accept-loss"
        )
    return max(in_kafka, known)


def steps_to_catch_up(
    config: Config, last: Commit, commits: list[Commit], *, accept_loss: bool
) -> list[Commit]:
    """The steps that were committed after this copy of the state was made."""
    steps = [commit for commit in commits if commit.step > last.step]
    if not steps:
        return []
    problem = None
    if [commit.step for commit in steps] != list(range(last.step + 1, steps[-1].step + 1)):
        problem = "the progress topic no longer holds all of them"
    elif not all(commit.repeatable for commit in steps):
        problem = "one of them followed --history or --accept-loss"
    elif {commit.settings for commit in steps} != {settings_checksum(config)}:
        problem = "not all of them ran under this config's settings"
    elif accept_loss:
        problem = "--accept-loss would skip what they read"
    if problem:
        raise StateError(
            f"this state is {len(steps):,} steps behind what was answered, and cannot take them "
            f"again: {problem}. Use a newer backup. {_NEW_JOB}, with --history"
        )
    log.info("the state is %d steps behind what was answered; catching up in silence", len(steps))
    return steps
