"""The library that records a Python runtime into a journal.

    with Recorder("run.jsonl") as recorder, recorder.sending(request) as body:
        OpenAI(http_client=DefaultHttpxClient(event_hooks=recorder.hooks())).responses.create(**body)

`sending` writes what the runtime means, and the hooks write what its client sends and receives.
"""
