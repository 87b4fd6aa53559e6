"""The checksum of a file's first bytes, which tells a file that has only grown from one that was edited."""

from io import BufferedReader

from xxhash import xxh3_64

_CHUNK = 256 << 10


class SummedFile:
    """Enough of a stream for `scan_batches`. It sums what is read through it, which spares a second pass."""

    def __init__(self, file: BufferedReader, size: int) -> None:
        self.seek, self.tell, self.readline = file.seek, file.tell, file.readline
        self._file, self._size = file, size
        self._sum, self._summed = xxh3_64(), 0

    def readinto(self, buffer: memoryview) -> int:
        start = self._file.tell()
        if self._summed < start:
            self.checksum(start)
        count = self._file.readinto(buffer)
        if start <= self._summed < (end := min(start + count, self._size)):
            self._sum.update(buffer[self._summed - start : end - start])
            self._summed = end
        return count

    def checksum(self, size: int) -> int:
        """That of the first `size` bytes, which must be no fewer than have been read."""
        if self._summed < (end := min(size, self._size)):
            position = self._file.tell()
            self._file.seek(self._summed)
            while chunk := self._file.read(min(_CHUNK, end - self._summed)):
                self._sum.update(chunk)
                self._summed += len(chunk)
            self._file.seek(position)
        return self._sum.intdigest()


def starts_with(path: str, size: int, checksum: int | None) -> bool:
    try:
        with open(path, "rb") as file:
            return SummedFile(file, size).checksum(size) == checksum
    except OSError:
        return False
