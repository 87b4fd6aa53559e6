import errno
import gzip
import json
import multiprocessing
import os
import random
import re
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import pytest

import promptkit as pk
from promptkit.capture.reader import read_wires
from promptkit.records.errors import Problems
from tests.recorder.servers import says, user
from tests.recorder.writer import write_for_ever
from tests.support.journals import exchange, faults, transcript, verdicts, wires

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes and file modes")


def kill_a_writer(processes, path, name, chance):
    """The steps that it acknowledged. It dies while opening the journal, or some steps later."""
    ours, theirs = processes.Pipe(duplex=False)
    writer = processes.Process(target=write_for_ever, args=(path, name, theirs))
    writer.start()
    theirs.close()
    heard = [ours.recv_bytes() for _ in range(chance.randint(1, 5))]
    time.sleep(chance.random() / 1000)
    writer.kill()
    writer.join()
    assert writer.exitcode == -9
    with ours, suppress(EOFError):
        while True:
            heard.append(ours.recv_bytes())
    return {tuple(step.decode().split()) for step in heard if step}


@posix_only
def test_a_writer_killed_200_times_loses_nothing_it_acknowledged(tmp_path):
    processes, chance = multiprocessing.get_context("forkserver"), random.Random(4)
    processes.set_forkserver_preload(["pytest", "tests.recorder.writer"])
    for journal in range(25):
        path, acknowledged = tmp_path / f"{journal}.jsonl", set()
        for life in range(8):
            acknowledged |= kill_a_writer(processes, path, life, chance)
        with pk.Recorder(path, resume=True) as recorder:
            exchange(recorder, recorder.thread().context())

        assert acknowledged
        assert acknowledged <= {(kind, text.split()[0]) for kind, text in transcript(path)}
        report = pk.replay(path)
        assert report.matched and not report.problems
        assert len(report.requests) > sum(kind == "assistant" for kind, _ in acknowledged)


def test_a_journal_cut_at_any_byte_reopens_and_goes_on(recorder, path, tmp_path):
    exchange(recorder, [user("één")], says("one"))
    whole = path.read_bytes()
    ends = [place for place, byte in enumerate(whole) if byte == 10]
    for size in {*range(0, len(whole), 37), 3, *ends}:
        cut = tmp_path / "cut.jsonl"
        cut.write_bytes(whole[:size])
        with pk.Recorder(cut, resume=True) as again:
            exchange(again, [*again.thread().context(), user("more")])
            removed = [problem.cause for problem in again.problems]

        kept = max((end for end in ends if end <= size), default=0)
        assert cut.read_bytes().startswith(whole[:kept])
        assert bool(removed) == (size not in (0, *ends) and size - 1 not in ends)
        report = pk.replay(cut)
        assert report.matched and not report.problems


def test_a_reopened_journal_continues_its_threads_steers_and_numbering(path):
    with pk.Recorder(path) as recorder:
        exchange(recorder, [user("long " * 300)], says("one"))
        recorder.thread().steer("and this")
    size = path.stat().st_size
    with pk.Recorder(path, resume=True) as recorder:
        recorder.thread().commit_steers()
        exchange(recorder, recorder.thread().context())

    assert [wire.request for wire in wires(path)] == [1, 2]
    assert wires(path)[1].body()["input"][1:] == [says("one"), user("and this")]
    assert b"long long" not in path.read_bytes()[size:]
    assert (verdicts(path), faults(path)) == (["matched"] * 2, [])


class Disk:
    """A file on a disk with `room` bytes left."""

    def __init__(self, file, room):
        self.file, self.room = file, room

    def write(self, data):
        if not self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        written = self.file.write(data[: self.room])
        self.room -= written
        return written

    def __getattr__(self, name):
        return getattr(self.file, name)


@pytest.fixture
def disk(recorder, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    journal = recorder._log.file
    journal._file = Disk(journal._file, room=150)
    return journal._file


def test_a_full_disk_is_reported_and_the_request_goes_on(disk, client, recorder, path, caplog):
    with recorder.sending(pk.Request(model="m", input=[user("hello")])) as body:
        assert client.responses.create(**body).output_text == "ok"

    assert "No space left on device" in caplog.text
    with pytest.raises(OSError, match="No space left"):
        recorder.flush()
    recorder.close()
    said = "lacks its last 6 records until you append (.*) to it: No space left on device"
    rest = Path(re.fullmatch(said, recorder.problems[-1].cause)[1])
    assert os.name == "nt" or rest.stat().st_mode & 0o077 == 0
    path.write_bytes(path.read_bytes() + rest.read_bytes())
    assert (verdicts(path), faults(path)) == (["matched"], [])


def test_what_a_full_disk_refused_is_written_once_there_is_room(disk, recorder, path):
    exchange(recorder, [user("one")], says("ONE"))
    disk.room = 1 << 20
    exchange(recorder, [*recorder.thread().context(), user("two")])

    assert (verdicts(path), faults(path), len(recorder.problems)) == (["matched"] * 2, [], 1)


def test_recording_after_close_is_reported(recorder):
    recorder.close()
    exchange(recorder, [user("late")])
    assert "the recorder is closed" in recorder.problems[0].cause


def test_a_second_writer_is_refused(recorder, path):
    with pytest.raises(pk.InputError, match="another recorder is writing it"):
        pk.Recorder(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"type":"session_meta"}\n', "not a promptkit journal"),
        (b"notes without a line end", "not a promptkit journal"),
        (b'{"promptkit_journal":2}\n', "version 2"),
        (b'{"promptkit_journal":2}', "version 2"),
        (gzip.compress(b'{"promptkit_journal":1}\n', mtime=0), "compressed or not UTF-8"),
        ('{"promptkit_journal":1}\n'.encode("utf-16"), "compressed or not UTF-8"),
    ],
    ids=repr,
)
def test_a_file_that_cannot_be_continued_is_left_untouched(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(pk.InputError, match=cause):
        pk.Recorder(path)
    assert path.read_bytes() == content


@posix_only
def test_a_journal_is_private_to_its_owner(recorder, path):
    assert path.stat().st_mode & 0o077 == 0


def test_a_journal_of_1000_requests_grows_with_the_conversation(recorder, path):
    thread, sizes, sent = recorder.thread(), {}, 0
    for number in range(1, 1001):
        thread.add(f"Message {number}: {number**20}")
        parameters = {"metadata": {"step": str(number)}}
        request = pk.Request(
            model="m", instructions="Be brief. " * 900, input=thread.context(), parameters=parameters
        )
        body = json.dumps(
            {**parameters, "model": "m", "instructions": request.instructions, "input": request.input}
        )
        recorder.record(request, sent=body, received={"id": f"r{number}"})
        sizes[number], sent = path.stat().st_size, sent + len(body)

    assert sizes[1000] - sizes[900] < 1.3 * (sizes[200] - sizes[100])
    assert sizes[1000] < sent / 20
    assert pk.read(path).thread().rebuild(1000).body == json.loads(body)
    assert deque(read_wires("journal", path, Problems()), maxlen=1)[0].text == body


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_neither_keeps_the_journal_locked_nor_unlocks_it(path):
    recorder = pk.Recorder(path)
    ours, theirs = multiprocessing.Pipe()
    if not (child := os.fork()):
        try:
            recorder.thread().add("from the child")
            theirs.send(recorder.problems[0].cause)
            theirs.recv()
        finally:
            os._exit(0)
    try:
        assert "belongs to another process" in ours.recv()
        with pytest.raises(pk.InputError, match="another recorder"):
            pk.Recorder(path)
        recorder._log.file._file.close()  # as when the parent is killed
        pk.Recorder(path).close()
    finally:
        ours.send("end")
        os.waitpid(child, 0)
    assert b"from the child" not in path.read_bytes()


@posix_only
def test_an_empty_file_becomes_private(path):
    path.touch()
    path.chmod(0o644)
    pk.Recorder(path).close()
    assert path.stat().st_mode & 0o777 == 0o600
