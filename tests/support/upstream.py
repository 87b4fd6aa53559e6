"""An invented Codex: a catalog, a binary that embeds it, and a git checkout that holds it."""

import json
import subprocess

from promptkit.inventory.templates import table

INSTRUCTIONS = (
    "You tend an orchard of software and keep it healthy.\n\n"
    "# Pruning\n\nCut only the branches that the grower has marked 🌳.\n"
    "Leave {{ 7*7 }} exactly as it is written here.\n"
)
ROLE = "You are the head gardener, and may hand rows to other gardeners."


def template_text(name, middle=" and then some invented words, "):
    """A text that starts and ends as the upstream one of that name does."""
    template = table().texts[name]
    return template.starts[0] + middle + template.holds + template.ends[0]


def model(slug, instructions=INSTRUCTIONS, **facts):
    messages = {"instructions_template": instructions, "multi_agent": {"role": {"root": ROLE}}}
    policy = {"mode": "tokens", "limit": 100}
    entry = {"slug": slug, "description": "A model for orchards.", "truncation_policy": policy}
    return {**entry, "model_messages": messages, **facts}


def catalog_text(*models):
    return json.dumps(
        {"models": models or [model("apple"), model("apple-mini", "Be very brief about it.")]}, indent=2
    )


def write_binary(path, *strings, catalog=None, release="9.1.0"):
    """As in a real one, the strings stand side by side with nothing between them."""
    strings = strings or (template_text("compaction/prompt"),)
    text = f"codex-doctor/{release}next{''.join(strings)}trailing{catalog or catalog_text()}more"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x7fELF" + bytes(range(256)) + text.encode() + b"\0\xff")
    return path


def commit(folder, files):
    """Commit files to a repository there, and return the commit's id."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    settings = ("user.name=t", "user.email=t@example.com", "commit.gpgsign=false", "core.autocrlf=false")
    git = ["git", "-C", str(folder), *(part for setting in settings for part in ("-c", setting))]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "change"]):
        subprocess.run([*git, *arguments], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
