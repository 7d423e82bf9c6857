"""The SQLite file, which is one table of checksummed entries. One run at a time may open it."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import filelock
from pydantic import TypeAdapter

from autograder.model.errors import KitError

T = TypeVar("T")

GRADEBOOK_FILE = "gradebook.sqlite"
FORMAT_VERSION = 3
PRIVATE_FILE = 0o660
"""The mode of a file that only its owner and, if the umask allows it, their group may use."""

_SCHEMA = f"""
CREATE TABLE entries (
    kind TEXT, key TEXT, content BLOB NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (kind, key));
PRAGMA user_version = {FORMAT_VERSION};
"""
# SQLite errors with these words in their names are about the disk or access, not the contents.
_NOT_DAMAGE = ("BUSY", "LOCKED", "FULL", "READONLY", "CANTOPEN", "IOERR", "PERM", "NOMEM")


class Damaged(Exception):
    """The gradebook's file is corrupt, or another program has changed it."""


class Database:
    """Stores bytes under a kind and a key. Nothing is kept until `commit`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.commit = connection.commit
        # SQLite checks only its own structure, so we check the contents.
        for kind, key, content, checksum in connection.execute("SELECT * FROM entries"):
            if not isinstance(content, bytes) or checksum != _checksum(kind, key, content):
                raise Damaged("a stored record has changed")

    def entries(self, kind: str, start: str = "") -> dict[str, bytes]:
        """Return the entries of one kind whose keys begin with `start`."""
        query = "SELECT key, content FROM entries WHERE kind=? AND key>=? AND key<? ORDER BY key"
        return dict(self._connection.execute(query, [kind, start, start + "\U0010ffff"]))

    def put(self, kind: str, key: str, content: bytes) -> None:
        row = kind, key, content, _checksum(kind, key, content)
        self._connection.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)

    def delete(self, kind: str, key: str) -> None:
        self._connection.execute("DELETE FROM entries WHERE kind=? AND key=?", [kind, key])


class StoredTable(dict[str, T]):
    """A dict of the entries of one kind. Change it by `put` and `remove`, which also save."""

    def __init__(self, database: Database, kind: str, type_: type[T]) -> None:
        super().__init__({key: load(type_, data) for key, data in database.entries(kind).items()})
        self._database, self._kind, self._type = database, kind, type_

    def put(self, key: str, value: T) -> None:
        if self.get(key) != value:
            content = dump(self._type, value)
            self._database.put(self._kind, key, content)
            # Use the value as later runs will load it (2.0 for 2), or they would rewrite the pages.
            self[key] = load(self._type, content)

    def remove(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            del self[key]
            self._database.delete(self._kind, key)


def dump(type_: Any, value: object) -> bytes:
    """Return `value` as JSON."""
    try:
        return _adapter(type_).dump_json(value)
    except ValueError:
        # An undecodable file name has lone surrogates, which only the slower json module can write.
        return json.dumps(_adapter(type_).dump_python(value, mode="json")).encode()


def load(type_: type[T], content: bytes) -> T:
    adapter: TypeAdapter[T] = _adapter(type_)  # type: ignore[arg-type]
    try:
        return adapter.validate_json(content)
    except ValueError:
        return adapter.validate_python(json.loads(content))


@cache
def _adapter(type_: Any) -> TypeAdapter[Any]:
    return TypeAdapter(type_)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock `folder` against other runs, and turn database errors into `KitError` meanwhile."""
    path = folder / GRADEBOOK_FILE
    # The system drops this lock when its process dies, so a killed run blocks nobody.
    lock = filelock.FileLock(folder / ".lock", mode=PRIVATE_FILE)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(0o770, exist_ok=True)
        if not all(os.access(place, os.W_OK) for place in (folder, path) if place.exists()):
            raise PermissionError(0, "you may not write there")
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise KitError(
            f"Another run is using {folder}. Wait for it to finish, then run this again."
        ) from None
    except OSError as error:
        raise KitError(
            f"The results cannot be written to {folder}: {error.strerror}. Get permission to write "
            "to that folder and its files, or choose another with --out."
        ) from None
    try:
        yield
    except (Damaged, sqlite3.DatabaseError) as error:
        if any(word in getattr(error, "sqlite_errorname", "") for word in _NOT_DAMAGE):
            raise KitError(
                f"{path} cannot be used: {error}. Check that the disk has room, that you may write "
                "there and that no other program has the file open, then run this again."
            ) from None
        raise KitError(
            f"{path} is damaged: {error}. Nothing was changed. Restore it from a backup. Or copy "
            "adjustments.csv and mapping.csv to a new folder, and grade every download into that "
            "with --out, the oldest first."
        ) from None
    finally:
        lock.release()


@contextmanager
def connected(path: Path) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Open an existing gradebook, check its structure, and yield the connection and its format."""
    if not path.stat().st_size:
        raise Damaged("it is empty")
    with closing(sqlite3.connect(path)) as connection:
        # In this mode SQLite's write-ahead log needs no shared memory, which network disks lack.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise KitError(
                    f"{path} has format {version}, from a newer version of the kit; this one reads "
                    f"format {FORMAT_VERSION}. Upgrade the kit, or use another folder with --out."
                )
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        except UnicodeDecodeError:
            verdict = ""
        if verdict != "ok" or version < 1:
            raise Damaged("its structure is broken")
        connection.execute("PRAGMA synchronous = NORMAL")
        yield connection, version


@contextmanager
def building(path: Path) -> Iterator[Database]:
    """Yield a new database under a temporary name, and move it to `path` once it is complete."""
    draft = path.with_name(".unfinished-gradebook")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    draft.touch(PRIVATE_FILE)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
            yield Database(connection)
            connection.commit()
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(kind: str, key: str, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(f"{kind} {key}".encode()))
