"""What a state folder holds. The manifest is replaced whole, and names every other file."""

import os
import zlib
from pathlib import Path
from typing import Any

import msgspec

from stream_te.columns.batches import NEVER, NO_TIME
from stream_te.errors import StateError
from stream_te.formats.writers import whole_file

FORMAT = 1
MANIFEST = "manifest.json"
OWNER_ONLY = 0o600


class Commit(msgspec.Struct, frozen=True):
    """A step, as the journal and the progress topic both record it: enough to take it again."""

    state: str
    step: int = 0
    clock: int = NO_TIME
    settings: int = 0
    """A checksum of the settings in force."""
    offsets: dict[str, list[int]] = {}
    topic_ids: dict[str, str] = {}
    complete_through: int = NEVER
    applications_read: int = NEVER
    released: int = 0
    warnings_sent: int = 0
    repeatable: bool = True
    """False if the step read files, or followed a gap in the topics."""


class Segment(msgspec.Struct, frozen=True):
    """Steps under one set of settings: a log while `files` is empty, then one file a table."""

    number: int
    settings: dict[str, Any]
    files: dict[str, tuple[str, int]] = {}
    """By table, the file's path and checksum."""
    last: Commit | None = None
    rows: dict[str, int] = {}
    newest: int = NO_TIME

    @property
    def log(self) -> str:
        return f"{self.number:08d}.log"

    def paths(self) -> list[str]:
        return [path for path, _ in self.files.values()] or [self.log]


class Deleted(msgspec.Struct, frozen=True):
    """What retention has removed, and the settings that no longer needed it."""

    last: Commit
    rows: dict[str, int]
    newest: int
    settings: dict[str, Any]
    reproducible_from: int


class Manifest(msgspec.Struct, frozen=True):
    state: str
    """Tells this state, and copies of it, from any other."""
    job: dict[str, str]
    """The group and topics that the state belongs to."""
    segments: list[Segment] = []
    deleted: Deleted | None = None
    histories: list[str] = []
    """Checksums of the history files that have been loaded."""


class _Envelope(msgspec.Struct):
    format: int
    checksum: int = 0
    manifest: msgspec.Raw = msgspec.Raw(b"null")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
        if envelope.format > FORMAT:
            raise StateError(
                f"{folder} has state format {envelope.format}, from a newer stream-te; this one "
                f"reads up to {FORMAT}. Upgrade stream-te"
            )
        if zlib.crc32(envelope.manifest) != envelope.checksum:
            raise damaged(path, "its checksum does not match")
        return msgspec.json.decode(envelope.manifest, type=Manifest)
    except FileNotFoundError:
        raise StateError(f"{folder} is not a state folder: {MANIFEST} is missing") from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise damaged(path, str(error)) from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    body = msgspec.json.encode(manifest)
    envelope = _Envelope(FORMAT, zlib.crc32(body), msgspec.Raw(body))
    write_durably(folder / MANIFEST, msgspec.json.encode(envelope))


def write_durably(path: Path, data: bytes | memoryview) -> None:
    if not path.parent.is_dir():
        path.parent.mkdir(0o700)
        sync_folder(path.parent.parent)
    with whole_file(path, OWNER_ONLY) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def damaged(path: Path, cause: str) -> StateError:
    return StateError(
        f"the state is damaged: {path}: {cause}. Put a backup in its place; the job will catch up "
        "from the topics without answering twice"
    )
