"""The library that records a Python runtime into a journal.

with Recorder("run.jsonl") as recorder, recorder.sending(request) as body:
    OpenAI(http_client=DefaultHttpxClient(event_hooks=recorder.hooks())).responses.create(**body)
"""
