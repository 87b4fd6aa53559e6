"""The official SDKs, and a scripted upstream for the proxy."""

import threading
from contextlib import contextmanager

import anthropic
import openai

from tests.recorder.servers import Server

KEY = "planted-value-41c7"


def openai_client(server, **options):
    http_client = openai.DefaultHttpxClient(verify=False, trust_env=False)  # loading certificates is slow
    return openai.OpenAI(base_url=server.openai_base_url, api_key=KEY, http_client=http_client, **options)


def anthropic_client(server, **options):
    http_client = anthropic.DefaultHttpxClient(verify=False, trust_env=False)
    return anthropic.Anthropic(
        base_url=server.anthropic_base_url, api_key=KEY, http_client=http_client, **options
    )


@contextmanager
def scripted_upstream():
    """A server that also keeps the path and the headers of each request, in `heard`."""

    class Upstream(Server):
        request_queue_size = 64

    with Upstream() as server:
        server.heard = []

        class Listening(server.RequestHandlerClass):
            def do_POST(self):  # noqa: N802
                server.heard.append((self.path, self.headers))
                super().do_POST()

        server.RequestHandlerClass = Listening
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def leading_to(url):
    """Both variables are always set, so that no test can reach a provider."""
    return {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url}
