import os
import signal
import subprocess
import sys

import pytest

from promptkit.archive.catalog import workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks its workers")

SLEEP_IN_WORKERS = """
import os, time
from promptkit.archive.catalog import workers

def sleep(_):
    os.write(1, b".")
    time.sleep(100)

workers._cores = lambda: 2
list(workers.run_all(sleep, [(1 << 30, 1), (1 << 30, 2)], "", None))
"""


def double_unless_killed(task):
    caller, number = task
    if number == 9 and os.getpid() != caller:
        signal.raise_signal(signal.SIGKILL)
    return 2 * number


def test_the_work_of_a_killed_worker_is_done_by_the_caller(monkeypatch):
    monkeypatch.setattr(workers, "_start_method", lambda: "fork")
    tasks = [(1 << 30, (os.getpid(), number)) for number in range(10)]

    assert sorted(workers.run_all(double_unless_killed, tasks, "", None)) == list(range(0, 20, 2))


def test_workers_end_with_a_killed_command_and_let_go_of_its_pipe():
    with subprocess.Popen([sys.executable, "-c", SLEEP_IN_WORKERS], stdout=subprocess.PIPE) as command:
        assert command.stdout.read(2) == b".."
        command.kill()

        assert command.communicate(timeout=50) == (b"", None)
