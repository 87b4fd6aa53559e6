"""How much later the first byte of a reply arrives through `promptkit record --proxy`.

A client sends 100 KB requests in turn straight to a scripted server on loopback and through the proxy.
Client, proxy and server are three processes. Exits with 1 if the median delay is over the bound, or if
a request was not recorded.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import promptkit
from promptkit.inventory.stub import StubServer, response_events

_REQUESTS = 200
_ITEMS, _ITEM_BYTES = 100, 1000
_BOUND_MS = 10
_PAUSE_SECONDS = 0.02
"""An agent does something with a reply before it asks again."""


def main() -> int:
    with (
        StubServer(lambda _: response_events("resp_1", [])) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        client = [sys.executable, "-m", "benchmarks.proxy", server.base_url]
        measured = subprocess.run(
            [sys.executable, "-m", "promptkit", "record", "--proxy", "-o", folder, "--", *client],
            env=os.environ | dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"), server.base_url),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        recorded = sum(len(thread.requests()) for thread in promptkit.read(folder).threads)
    direct, proxied = json.loads(measured.stdout)
    added = [through - straight for straight, through in zip(direct, proxied, strict=True)]
    median = statistics.median(added)
    print(f"  {'first byte, direct':30} {statistics.median(direct):6.1f} ms")
    verdict = "ok" if median < _BOUND_MS else "MISSED"
    print(f"  {'added by the proxy':30} {median:6.1f} ms  bound {_BOUND_MS}: {verdict}")
    print(f"  {'added, 90th percentile':30} {statistics.quantiles(added, n=10)[-1]:6.1f} ms")
    print(f"  {'requests recorded':30} {recorded:6} of {_REQUESTS}")
    return int(median >= _BOUND_MS or recorded != _REQUESTS)


def _measure(direct_url: str) -> None:
    times: tuple[list[float], list[float]] = ([], [])
    for number in range(_REQUESTS):
        items = [
            {"role": "user", "content": f"{number} {place} ".ljust(_ITEM_BYTES, "x")}
            for place in range(_ITEMS)
        ]
        body = json.dumps({"model": "m", "input": items, "stream": True}).encode()
        for taken, url in zip(times, (direct_url, os.environ["OPENAI_BASE_URL"]), strict=True):
            time.sleep(_PAUSE_SECONDS)
            taken.append(_first_byte_ms(url, body))
    print(json.dumps(times))


def _first_byte_ms(base_url: str, body: bytes) -> float:
    address = urlsplit(base_url)
    connection = HTTPConnection(address.netloc)
    start = time.perf_counter()
    connection.request("POST", f"{address.path}/responses", body)
    reply = connection.getresponse()
    reply.read(1)
    taken = time.perf_counter() - start
    reply.read()
    connection.close()
    return taken * 1000


if __name__ == "__main__":
    if len(sys.argv) > 1:
        _measure(sys.argv[1])
    else:
        sys.exit(main())
