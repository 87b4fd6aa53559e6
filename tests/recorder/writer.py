"""A writer for a test to kill. It acknowledges each step once the recorder has returned from it."""

import itertools

import promptkit as pk
from tests.recorder.servers import says
from tests.support.journals import exchange

pk.Recorder, pk.frame(pk.Request(model="m"))


def write_for_ever(path, name, pipe):
    pipe.send_bytes(b"")
    recorder = pk.Recorder(path, resume=True)
    thread = recorder.thread()
    for step in itertools.count():
        text = f"{name}.{step}"
        thread.add(f"{text} {'long ' * 4000 * (step % 5 == 1)}")
        pipe.send_bytes(f"user {text}".encode())
        exchange(recorder, thread.context(), says(text))
        pipe.send_bytes(f"assistant {text}".encode())
