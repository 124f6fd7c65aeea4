"""The file: numbered records in one SQLite table. docs/recording.md describes the format."""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from distmem.collection.nodes import Job, Node
from distmem.collection.processes import procfs
from distmem.collection.table import Rows
from distmem.errors import DistmemError
from distmem.recording import format1, history, shelf
from distmem.recording.contents import Recording
from distmem.recording.findings import Finding
from distmem.recording.history import COLUMNS, Chunk, History

FORMAT_VERSION = 2
_APPLICATION_ID = 0x646D656D  # "dmem"
_MAX_PATH_BYTES = (
    480  # SQLite stops at 512, journal included. A deeper file is used through a copy.
)
_HEADER, _COLUMNS, _NODE, _FINDING = "header", "columns", "node", "finding"
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    CREATE TABLE records (
        kind TEXT, key INTEGER, revision INTEGER, level INTEGER, body BLOB, PRIMARY KEY (kind, key)
    );
"""

Key = tuple[str, int]
Row = tuple[str, int, int, int, bytes]


class ForeignFile(DistmemError):
    """Some other program's database."""


def header_row(job: Job, revision: int) -> Row:
    return _HEADER, 0, revision, 0, msgspec.json.encode(job)


class Writer:
    """Each save is one transaction, so the file is whole whenever the writer is killed.

    It keeps to the rollback journal: a write-ahead log needs shared memory, which NFS lacks.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.revision = 0
        self.keys: set[Key] = set()
        self._scratch = tempfile.TemporaryDirectory(dir="/tmp") if _is_too_deep(path) else None
        # It gets its name only once it holds a first save.
        draft = Path(self._scratch.name, "copy") if self._scratch else path.with_suffix(".new")
        os.close(os.open(draft, os.O_CREAT | os.O_TRUNC | os.O_WRONLY | os.O_NOFOLLOW, 0o600))
        self._draft: Path | None = draft
        self._database = self._connect(draft)

    @staticmethod
    def _connect(path: Path) -> sqlite3.Connection:
        database = sqlite3.connect(path, timeout=0.5, check_same_thread=False)
        database.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL")
        return database

    @property
    def has_vanished(self) -> bool:
        return not os.path.exists(self._draft or self.path)

    def save(self, recording: Recording, changed_nodes: Iterable[int]) -> None:
        self.revision += 1
        changed = set(changed_nodes)
        keys = {(_HEADER, 0), (_COLUMNS, 0)}
        rows = [header_row(recording.job, self.revision)]
        if not self.keys:
            rows.append((_COLUMNS, 0, self.revision, 0, msgspec.json.encode(COLUMNS)))
        for kind, records in ((_NODE, recording.nodes), (_FINDING, recording.findings)):
            keys.update([(kind, key) for key in records])
            for key, record in records.items():
                if key in changed or (kind, key) not in self.keys:
                    rows.append((kind, key, self.revision, 0, msgspec.json.encode(record)))
        for kind, snapshots in recording.shelves.items():
            for key, node, body in snapshots:
                keys.add((kind, key))
                if (kind, key) not in self.keys:
                    rows.append((kind, key, self.revision, node, body))
        for stream, kept in recording.histories.items():
            for chunk in kept.chunks:
                keys.add((stream, chunk.key))
                if (stream, chunk.key) not in self.keys:
                    body = zlib.compress(chunk.rows.astype("<f4").tobytes("F"), 1)
                    rows.append((stream, chunk.key, self.revision, chunk.level, body))
        self.apply(rows, keys)

    def apply(self, rows: list[Row], keys: set[Key]) -> None:
        """Writes `rows`, and deletes every record that is not in `keys`."""
        if not self.keys:
            self._database.executescript("DROP TABLE IF EXISTS records;" + _SCHEMA)
        with self._database as database:
            database.executemany("DELETE FROM records WHERE kind = ? AND key = ?", self.keys - keys)
            database.executemany("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", rows)
        self.keys = keys
        if self._draft and self._scratch:
            os.replace(shutil.copy(self._draft, self.path.with_suffix(".new")), self.path)
        elif self._draft:
            self.close()
            self._draft.rename(self.path)
            self._database, self._draft = self._connect(self.path), None

    def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):  # Removes the empty journal.
            self._database.execute("PRAGMA journal_mode = DELETE")
        self._database.close()
        if self._scratch:
            self._scratch.cleanup()


def _is_too_deep(path: Path) -> bool:
    return len(os.fsencode(path.resolve())) > _MAX_PATH_BYTES


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    # After a crash mid-save, SQLite needs write access to roll the journal back.
    mode = "rw" if os.path.exists(f"{path}-journal") and os.access(path, os.W_OK) else "ro"
    if not os.access(path, os.R_OK):
        raise DistmemError(f"{path} may not be read: recordings are private to their owner")
    try:
        with contextlib.ExitStack() as stack:
            near = path.absolute()
            if _is_too_deep(path):
                near = Path(
                    shutil.copy(path, stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
                )
            database = sqlite3.connect(f"{near.as_uri()}?mode={mode}", uri=True, timeout=10)
            stack.callback(database.close)
            database.execute("BEGIN")
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise ForeignFile(f"{path} is not a distmem recording")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise DistmemError(
                    f"{path} has format {version}, newer than this distmem's {FORMAT_VERSION}: "
                    "upgrade distmem"
                )
            if path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise ValueError("its last page is cut short")
            yield database
    except DistmemError:
        raise
    except (sqlite3.Error, msgspec.MsgspecError, zlib.error, ValueError, TypeError) as error:
        raise DistmemError(
            f"{path} is truncated, damaged or not a distmem recording: {error}"
        ) from None


def read_job(path: Path) -> Job:
    with _reading(path) as database:
        return _job(database)


def _job(database: sqlite3.Connection) -> Job:
    (body,) = database.execute("SELECT body FROM records WHERE kind = ?", [_HEADER]).fetchone()
    return msgspec.json.decode(body, type=Job)


def read(path: Path, with_histories: bool = True) -> Recording:
    """Without histories, it has the latest samples alone."""
    job = read_job(path)  # First, since a monitor that ends well does so after its last save.
    has_lost_monitor = not job.is_finished and procfs.has_ended(job.monitor or "")
    with _reading(path) as database:
        recording = Recording(_job(database), silent_seconds=time.time() - path.stat().st_mtime)
        recording.has_lost_monitor = has_lost_monitor
        kinds = (
            _COLUMNS,
            _NODE,
            _FINDING,
            *((*recording.shelves, *COLUMNS) if with_histories else ()),
        )
        found = {kind: _records(database, kind) for kind in kinds}
        if not with_histories:
            newest = "AND level = 0 ORDER BY key DESC LIMIT 1"
            found["samples"] = _records(database, "samples", newest)
        database.rollback()  # Lets the monitor write while we unpack.
        decode = msgspec.json.decode
        recording.nodes = {key: decode(body, type=Node) for key, _, body in found[_NODE]}
        recording.findings = {key: decode(body, type=Finding) for key, _, body in found[_FINDING]}
        recording.snapshots, recording.censuses = (
            shelf.Shelf([shelf.Packed(*row) for row in found.get(kind, ())])
            for kind in recording.shelves
        )
        for packed in (*recording.snapshots, *recording.censuses):
            zlib.decompress(packed.body)  # Damage is reported here, and not when one is used.
        ((_, _, body),) = found[_COLUMNS]
        for stream, names in decode(body, type=dict[str, list[str]]).items():
            if stream in found:
                chunks = [Chunk(*row[:2], _unpack(stream, names, row[2])) for row in found[stream]]
                recording.histories[stream] = History(stream, chunks)
    return recording


def _records(
    database: sqlite3.Connection, kind: str, order: str = "ORDER BY key"
) -> list[tuple[int, int, bytes]]:
    is_old = database.execute("PRAGMA user_version").fetchone()[0] == 1
    query = f"SELECT key, level, body FROM records WHERE kind = ? {order}"
    return (is_old and format1.records(database, kind)) or database.execute(
        query, [kind]
    ).fetchall()


def _unpack(stream: str, names: list[str], body: bytes) -> Rows:
    """A column that the file lacks is unknown, and one that this release lacks is left out."""
    stored = np.frombuffer(zlib.decompress(body), "<f4").reshape(len(names), -1)
    if tuple(names) == COLUMNS[stream]:
        return stored.T
    known = {name: values for name, values in zip(names, stored) if name in COLUMNS[stream]}
    return history.blank(stream, stored.shape[1], **known)


def changes_since(path: Path, revision: int) -> tuple[list[Row], set[Key]]:
    """What `Writer.apply` needs to bring a copy up to date, however far behind it is."""
    with _reading(path) as database:
        rows = database.execute("SELECT * FROM records WHERE revision > ?", [revision]).fetchall()
        return rows, set(database.execute("SELECT kind, key FROM records"))
