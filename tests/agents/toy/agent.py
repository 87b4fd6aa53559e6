"""A whole agent in one file: the least that serves every command."""

from pathlib import Path

from promptkit.agents.agent import Agent, Home
from promptkit.agents.tracing import Item, TracedDraft, said
from promptkit.files.lines import read_objects
from promptkit.records.rebuilt import RequestInfo
from promptkit.records.thread import Thread, ThreadInfo
from promptkit.records.transcript import Entry, parse_time
from promptkit.records.usage import Usage


class ToyThread(Thread):
    def __init__(self, path, problems):
        (_, header), *self._lines = read_objects(path, problems)
        self._replies = [place for place, (_, line) in enumerate(self._lines) if "tokens" in line]
        started = parse_time(header["at"])
        super().__init__(
            ThreadInfo(id=header["toy"], agent="toy", format="toy", paths=(str(path),), started=started)
        )

    def entries(self):
        for number, line in self._lines:
            yield Entry(kind=line["role"], text=line["says"], path=self.info.paths[0], line=number)

    def requests(self):
        counts = (self._lines[place][1]["tokens"] for place in self._replies)
        return [
            RequestInfo(
                index=index, model="gpt-4o", time=self.info.started, usage=Usage(input=sent, output=got)
            )
            for index, (sent, got) in enumerate(counts, 1)
        ]

    def _rebuild(self, index):
        return self._draft(index).finish(self.info.id, index, None, "chat")

    def origins(self, rebuilt):
        return list(self._draft(rebuilt.index).spans())

    def _draft(self, index):
        draft, items = TracedDraft({"model": "gpt-4o"}), []
        for number, line in self._lines[: self._replies[index - 1]]:
            kind = "user" if line["role"] == "user" else "model"
            text = said(line["says"], kind, "message", f"{self.info.paths[0]}:{number}")
            items.append(Item({"role": line["role"], "content": text}))
        draft.put("messages", items)
        return draft


class Toy(Agent):
    name = "toy"
    title = "toy logs"

    def homes(self):
        return [Home(Path.home() / ".toy", (Path.home() / ".toy" / "logs",))]

    def owns(self, record):
        return "toy" in record

    def open(self, paths, sources, problems):
        return [ToyThread(path, problems) for path in paths]


AGENT = Toy()
