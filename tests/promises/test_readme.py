from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_first_screen_shows_what_its_command_prints(cli, monkeypatch):
    block = (ROOT / "README.md").read_text(encoding="utf-8").split("```console\n")[1].split("```")[0]
    _, command, *shown = block.splitlines()
    monkeypatch.chdir(ROOT)
    printed = cli(*command.split()[2:]).stdout.splitlines()
    assert [line for line in shown if line not in printed] == ["…", "…"]
