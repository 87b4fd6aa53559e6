import re

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from promptkit.viewers.model.drawing import look
from promptkit.viewers.model.drawing.blocks import Block, Body, Deferred, Listed, line, plain, search_pattern
from promptkit.viewers.model.drawing.layout import Laid
from promptkit.viewers.model.drawing.pane import Pane
from promptkit.viewers.model.drawing.words import amount, percent
from promptkit.viewers.model.drawing.wrapping import Wrapped
from promptkit.wording.printable import printable
from tests.viewer.drivers import text_of

awkward_text = st.text(
    st.sampled_from([*"ab [/]`*#|&;<>\n\r\t\x1b\x9b\u202e\u2028", "漢", "🙂", "\ud800"]), max_size=120
)


def rows_of(body, width=40, *, folded=True, pattern=None):
    wrapped = Wrapped(body, width, folded=folded, pattern=pattern)
    return [wrapped.row(number) for number in range(len(wrapped))]


def texts_of(body, width=40, **options):
    return [plain(row).rstrip() for row in rows_of(body, width, **options)]


def pane_of(*blocks, size=(30, 6)):
    pane = Pane("Test", str)
    pane.resize(*size)
    pane.show(Listed(*blocks))
    return pane


def numbered(name, count, **options):
    return Block(
        heading=line(name), bodies=[Body("\n".join(f"{name}{row}" for row in range(count)), **options)]
    )


@given(awkward_text, st.integers(2, 30))
def test_wrapping_loses_nothing_but_white_space_and_fits_the_width(text, width):
    rows = texts_of(Body(text), width)
    assert "".join("".join(rows).split()) == "".join(printable(text).split())
    assert all(cell_len(row) <= width for row in rows)


@given(
    awkward_text,
    st.sampled_from([None, "markdown", "patch", "json", "bash", "arguments"]),
    st.integers(1, 50),
)
def test_every_row_is_as_wide_as_the_pane_and_holds_no_control_code(text, syntax, width):
    body = Body(text, syntax, rail=(text[:2], look.PLAIN))
    block = Block(heading=line(text), subject=body, aside=line(text), bodies=[Body(text, beside=body)])
    laid = Laid(block, width, folded=False, pattern=search_pattern("a"))
    for row in (plain(laid.row(number)) for number in range(laid.height)):
        assert cell_len(row) == width
        assert printable(row) == row
        assert "\n" not in row


def test_markdown_keeps_tags_and_addresses_and_makes_no_link():
    body = Body(
        "<result>**ok**</result>\n\n[docs](https://example.com/a) &#x202e; ![plot](p.png)", "markdown"
    )
    assert texts_of(body, 70) == [
        "<result>ok</result>",
        "",
        "docs (https://example.com/a) \\u202e !plot (p.png)",
    ]
    assert not any(segment.style.link for row in rows_of(body) for segment in row)


def test_code_and_patches_are_coloured():
    assert [row[0].style for row in rows_of(Body("+new\n-old\n same", "patch"))] == [
        look.GOOD,
        look.BAD,
        look.PLAIN,
    ]
    for body in (Body("x = 'tea'", "py"), Body("```python\nx = 'tea'\n```", "markdown")):
        assert (
            "".join(piece.text for piece in rows_of(body)[0] if piece.style.color == look.GOOD.color)
            == "'tea'"
        )


def test_a_fold_says_how_much_it_hides_and_never_hides_one_row():
    assert texts_of(Body("a\nb\nc\nd\ne", fold=2)) == ["a", "b", "… 3 more lines"]
    assert texts_of(Body("a\nb\nc", fold=2)) == ["a", "b", "c"]
    assert texts_of(Body("x" * 5040, fold=1)) == ["x" * 40, "… 5.0k more characters"]


def test_a_match_is_marked_across_a_wrap():
    rows = rows_of(Body("one two three four"), 9, pattern=search_pattern("two three"))
    assert [piece.text for row in rows for piece in row if piece.style == look.MATCH] == ["two", "three"]


def test_a_query_is_literal_and_minds_case_only_with_a_capital():
    assert search_pattern("a.b [x").search("A.B\n[X")
    assert not search_pattern("a.b").search("axb")
    assert not search_pattern("Tea").search("tea")


def test_a_subject_moves_below_its_heading_when_it_does_not_fit():
    block = Block(heading=line("run"), subject=Body("make all tests"))
    assert text_of(pane_of(block)) == "run  make all tests"
    assert text_of(pane_of(block, size=(16, 6))) == "run\nmake all tests"


def test_only_visible_blocks_are_built():
    built = set()

    def builder(number):
        return lambda: built.add(number) or numbered("n", 2)

    pane = pane_of()
    pane.show(Deferred([], [builder(number) for number in range(50_000)]))
    pane.rows()
    pane.to_end(1)
    pane.rows()
    assert pane.cursor == 49_999
    assert len(built) < 12


def test_moving_shows_every_row_of_a_tall_block_in_both_directions():
    pane = pane_of(numbered("a", 1), numbered("b", 40), numbered("c", 1))
    for direction, goal in ((1, 2), (-1, 0)):
        seen = set(text_of(pane).split())
        while pane.cursor != goal:
            pane.move(direction)
            seen |= set(text_of(pane).split())
        assert {f"b{row}" for row in range(40)} <= seen


@given(
    st.lists(st.integers(0, 14), min_size=1, max_size=8),
    st.lists(st.tuples(st.integers(0, 7), st.sampled_from([-1, 1]))),
)
def test_the_cursor_stays_in_a_full_window(heights, moves):
    pane = pane_of(*(numbered("n", height, fold=3) for height in heights))
    for move, direction in moves:
        [
            pane.move,
            pane.to_end,
            lambda direction: pane.scroll(4 * direction),
            lambda direction: pane.select(pane.cursor + 3 * direction),
            lambda direction: pane.scroll_to(0.5 + 0.4 * direction),
            lambda direction: pane.resize(30 + direction, 6 + 2 * direction),
            lambda _: pane.fold(),
            lambda _: pane.fold_all(),
        ][move](direction)
        rows = pane.rows()
        assert any(row.selected for row in rows)
        assert len(rows) == pane.height or pane.extent() == (0, 1)


def test_a_match_inside_a_fold_is_unfolded_and_stepped_through():
    pane = pane_of(numbered("a", 1), numbered("b", 60, fold=2))
    pane.pattern = re.compile(r"b[35]7")
    pane.select_match(1)
    assert "b37" in text_of(pane)
    assert pane.next_match_here(1)
    assert "b57" in text_of(pane)
    assert not pane.next_match_here(1)


def test_a_block_that_fails_costs_only_itself():
    pane = pane_of()
    pane.show(Deferred([numbered("a", 0)], [lambda: 1 / 0, lambda: numbered("c", 0)]))
    assert text_of(pane) == "a\ndivision by zero\nc"


def test_numbers_are_short_and_never_rounded_to_none_or_all():
    assert [amount(count) for count in (0, 999, 1000, 12_345, 99_960, 999_600)] == [
        "0",
        "999",
        "1.0k",
        "12.3k",
        "100k",
        "1.0M",
    ]
    assert [percent(part, 1000) for part in (0, 1, 500, 999, 1000)] == ["0%", "<1%", "50%", "99%", "100%"]


def test_an_indented_line_wraps_under_its_own_start():
    rows = list(map(plain, rows_of(Body("a\n    one two three four\nb"), 14)))
    assert rows == ["a", "    one two", "    three four", "b"]
