import threading

import openai
import pytest

import promptkit as pk
from tests.recorder.servers import Server


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def recorder(path):
    with pk.Recorder(path) as recorder:
        yield recorder


@pytest.fixture
def server():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(recorder, server):
    http_client = openai.DefaultHttpxClient(event_hooks=recorder.hooks(), verify=False)
    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="dummy-key-123", http_client=http_client
    ) as client:
        yield client
