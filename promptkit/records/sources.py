"""Where to find what Codex history does not hold."""

from dataclasses import dataclass

from promptkit.records.errors import StrPath


@dataclass(frozen=True, slots=True, kw_only=True)
class Sources:
    """Sources beside history. With none, the built-in pins and the home's `config.toml` serve."""

    codex: StrPath | None = None
    """A Codex binary or npm launcher. It is read, and run only for `probe`."""
    catalog: StrPath | None = None
    """A model catalog as JSON."""
    lock: StrPath | None = None
    """A lock file whose pins are used beside the built-in ones."""
    provider_name: str | None = None
    """The provider's configured name; Codex treats `OpenAI` differently from any other."""
    probe: bool = False
    """Get tool declarations by running `codex` in a scratch home against a loopback stub."""
    probe_mcp: bool = False
    """Let the probe start the MCP servers in the home's `config.toml`."""
