"""Run a command, then write its exit status, seconds, CPU seconds and peak megabytes to a file.

This is a small process of its own because a child's peak memory starts at that of its parent.
"""

import os
import sys
import time

report, *command = sys.argv[1:]
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
seconds = time.perf_counter() - start
peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(report, "w", encoding="ascii") as file:
    print(
        os.waitstatus_to_exitcode(status), seconds, used.ru_utime + used.ru_stime, peak_bytes / 1e6, file=file
    )
