"""Run the real Codex against a scripted loopback server, in a scratch home."""

import json
from itertools import count

from promptkit.inventory.app_server import AppServer
from promptkit.inventory.stub import StubServer, response_events, scratch_home


def say(text):
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    return {"type": "message", "role": "assistant", "phase": "final_answer", "content": [part]}


def run_script(source, call_id="call_1"):
    """A call to code mode's JavaScript tool."""
    return {"type": "custom_tool_call", "name": "exec", "call_id": call_id, "input": source}


class ScriptedCodex:
    """Queue each response's items in `replies`; a remote compaction is answered unasked."""

    def __init__(self, binary, folder, provider_name="OpenAI", config=None):
        self.binary, self.folder = binary, folder
        self.home, self.workspace = folder / ".codex", folder / "workspace"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.replies = []
        self._numbers = count(1)
        self.server = StubServer(self._respond)
        settings = {"model": "gpt-6-luna", "approval_policy": "never", **(config or {})}
        self.environment = scratch_home(folder, self.server, provider_name=provider_name, config=settings)

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *error):
        self.server.__exit__(*error)

    def app_server(self):
        return AppServer(self.binary, self.environment, self.workspace)

    def bodies(self):
        return [json.loads(sent) for sent, _ in self.server.exchanges]

    def write_har(self, path):
        entries = [
            {
                "request": {
                    "method": "POST",
                    "url": f"{self.server.base_url}/responses",
                    "postData": {"text": sent},
                },
                "response": {"status": 200, "content": {"mimeType": "text/event-stream", "text": stream}},
            }
            for sent, stream in self.server.exchanges
        ]
        path.write_text(json.dumps({"log": {"version": "1.2", "entries": entries}}))
        return path

    def _respond(self, body):
        number = next(self._numbers)
        if body["input"][-1]["type"] == "compaction_trigger":
            items = [{"type": "compaction", "encrypted_content": f"sealed-{number}"}]
        else:
            items = self.replies.pop(0)
        prefixes = {"message": "msg", "compaction": "cmp", "custom_tool_call": "ctc", "function_call": "fc"}
        items = [{**item, "id": f"{prefixes[item['type']]}_{number}{n}"} for n, item in enumerate(items)]
        usage = {"input_tokens": 100 * number, "output_tokens": 10, "total_tokens": 100 * number + 10}
        return response_events(f"resp_{number}", items, usage)
