"""Keep a transcript's entries out of memory until they are drawn."""

import pickle
import tempfile
import threading
import weakref
from dataclasses import replace

from promptkit.records.transcript import Entry

_IN_MEMORY_BYTES = 4 << 20


class EntryStore:
    """Entries in a nameless temporary file. Any thread may add or get."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False  # a worker may still be writing at exit
        self._lock = threading.Lock()
        self._size = 0

    def add(self, entry: Entry) -> int:
        """Store an entry without its provider item, and return the key that gets it back."""
        data = pickle.dumps(replace(entry, item=None))
        with self._lock:
            key = self._file.seek(self._size)
            self._size += self._file.write(data)
        return key

    def get(self, key: int) -> Entry:
        with self._lock:
            self._file.seek(key)
            entry: Entry = pickle.load(self._file)
        return entry
