import io

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import promptkit as pk
from promptkit.wording.printable import printable
from tests.exports.homes import FORK, ROOT, call, prompt, reply, result, write_session

MARKUP = [
    *("`", "```", "````", "~~~", "\n", "\r", "\n\n", "    ", " ", "# ", "> ", "|", "\\", "*", "\x1b[2J", "x"),
    *("<script>", "<img src=x>", "![a](http://b.test)", "[a](b)", "<http://b.test>", "<!--", "&lt;"),
]
hostile = st.lists(st.sampled_from(MARKUP), max_size=8).map("".join)


def markdown(path, **options):
    stream = io.BytesIO()
    pk.export(path, stream, **options)
    return stream.getvalue().decode()


def test_a_fork_reads_as_a_transcript_with_what_it_inherited_marked(project):
    text = markdown(project, thread=FORK)
    assert text.startswith(f"# Thread `{FORK}`\n")
    assert f"- Forked from: `{ROOT}`\n" in text
    assert "- Own tokens: 615 in (10 cached), 7 out\n" in text
    assert "## User\n\n2026-03-01 10:00:00 UTC · inherited\n\n```text\nCount the files.\n```\n" in text
    assert "### Tool call `Bash`\n\n2026-03-01 10:02:05 UTC · request 1 · `c3` · `no result`\n" in text


@settings(max_examples=25)
@given(text=hostile, name=hostile)
def test_recorded_text_is_never_markup(tmp_path_factory, text, name):
    text = f"x{text}x"
    lines = [prompt(text) | {"cwd": name}, reply("m", call(f"c{name}", name)), result(f"c{name}", text)]
    written = markdown(write_session(tmp_path_factory.mktemp("in"), ROOT, lines))
    blocks = MarkdownIt("commonmark").enable("table").parse(written)
    assert [block.content for block in blocks if block.type == "fence"][::2] == [printable(text) + "\n"] * 2
    assert sum(block.type == "heading_open" for block in blocks) == 4
    assert "html_block" not in {block.type for block in blocks}
    assert {inline.type for block in blocks for inline in block.children or ()} <= {"text", "code_inline"}
    assert "\x1b" not in written
