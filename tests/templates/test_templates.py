from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import DictLoader, Environment

from promptkit import InputError, Origin, Templates, Text

PINNED = Origin(kind="upstream", source="catalog#/0")
BASE = Text.of("Be brief.", PINNED)


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts").mkdir()

    def render(source, /, others=None, **values):
        for name, text in {"main.j2": source, **(others or {})}.items():
            (tmp_path / "prompts" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Templates("prompts").render("main.j2", **values)

    return render


def described(text):
    return [(s.text, s.origin.kind, s.origin.source, s.origin.label) for s in text.segments]


def pinned_part(text):
    return "".join(segment.text for segment in text.segments if segment.origin == PINNED)


def test_every_character_has_its_origin(render):
    text = render("{{ base }}\nWork in {{ place.cwd }}.\n", base=BASE, place={"cwd": "/repo"})
    assert described(text) == [
        ("Be brief.", "upstream", "catalog#/0", ""),
        ("\nWork in ", "template", "prompts/main.j2:1", ""),
        ("/repo", "runtime", "prompts/main.j2:2", "place.cwd"),
        (".\n", "template", "prompts/main.j2:2", ""),
    ]


def test_a_value_is_never_evaluated_and_keeps_its_line_ends(render):
    imported = Text.of("{{ 7*7 }}\r\n{% include 'x' %}\ud800", PINNED)
    assert render("{{ base }}", base=imported) == imported


@dataclass
class Settings:
    base: Text


OTHERS = {
    "part.j2": "<{{ base }}>",
    "parent.j2": "A{% block body %}{{ base }}{% endblock %}Z",
    "macros.j2": "{% macro quote(text) %}'{{ text }}'{% endmacro %}",
}


@pytest.mark.parametrize(
    "source",
    [
        "{% for one in many %}{{ loop.index }}. {{ one }}{% endfor %}",
        "{% for one in [[base]] recursive %}{{ one if one is string else loop(one) }}{% endfor %}",
        "{% include 'part.j2' %}",
        "{% extends 'parent.j2' %}{% block body %}({{ super() }}){% endblock %}",
        "{% from 'macros.j2' import quote %}{{ quote(base) }}",
        "{% macro box() %}[{{ caller() }}]{% endmacro %}{% call box() %}{{ base }}{% endcall %}",
        "{% set saved %}  {{ base }}  {% endset %}{{ saved | trim }}",
        "{{ 'Rule: ' ~ base ~ 1 }}",
        "{{ (many + ['end']) | join(', ') }}",
        "{{ [settings] | join(attribute='base') }}",
        "{{ base if base | length > 3 else 'short' }}{{ 'never' if false }}",
        "{{ missing | default(base) }}",
        "{{ settings.base }}{% if 'brief' in settings.base %}!{% endif %}",
        "{{ '{} '.format(1) }}{{ {'key': base}['key'] }}{% raw %}{{ raw }}{% endraw %}",
    ],
)
def test_origins_survive_and_the_output_is_ordinary_jinjas(render, source):
    ordinary = Environment(loader=DictLoader(OTHERS)).from_string(source)
    expected = ordinary.render(base=str(BASE), many=[str(BASE)], settings=Settings(str(BASE)))
    text = render(source, OTHERS, base=BASE, many=[BASE], settings=Settings(BASE))
    assert str(text) == expected
    assert pinned_part(text) == "Be brief."
    assert "unknown" not in {segment.origin.kind for segment in text.segments}


def test_an_included_template_is_named_as_the_source(render):
    assert described(render("{% include 'part.j2' %}", OTHERS, base=BASE))[0][2] == "prompts/part.j2:1"


def test_changed_text_no_longer_claims_its_pin(render):
    assert described(render("{{ base | upper }}", base=BASE)) == [
        ("BE BRIEF.", "runtime", "prompts/main.j2:1", "derived from base")
    ]


def test_a_text_of_unknown_origin_stays_unknown(render):
    unknown = Text.of("?", Origin(kind="unknown"))
    assert render("{{ value }}", value=unknown) == unknown


def test_a_literal_belongs_to_the_template_wherever_it_is_printed(render):
    text = render("{% set word = 'yes' %}\n{{ word if ok else 'no' }}", ok=True)
    assert described(text) == [("\nyes", "template", "prompts/main.j2:1", "")]


@given(st.lists(st.text(" \nab", max_size=4), max_size=4))
def test_trim_agrees_with_strip(tmp_path_factory, pieces):
    folder = tmp_path_factory.mktemp("trim")
    (folder / "t.j2").write_text("{{ value | trim }}")
    value = sum(
        (Text.of(piece, Origin(kind="file", source=str(n))) for n, piece in enumerate(pieces)), Text()
    )
    trimmed = Templates(folder).render("t.j2", value=value)
    assert str(trimmed) == str(value).strip()
    assert all(segment.text in pieces[int(segment.origin.source)] for segment in trimmed.segments)


def test_a_template_saved_on_windows_renders_the_same(render):
    assert render(b"\xef\xbb\xbfone\r\n{{ name }}\r\n", name="two") == render("one\n{{ name }}\n", name="two")


def test_an_absolute_folder_stays_out_of_origins(tmp_path):
    (tmp_path / "t.j2").write_text("x")
    assert described(Templates(tmp_path).render("t.j2"))[0][2] == f"{tmp_path.name}/t.j2:1"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("\n{{ nobody }}", "'nobody' is undefined"),
        ("\n{{ nobody ~ 'x' }}", "'nobody' is undefined"),
        ("\n{% if %}", "Expected an expression"),
        ("\n{{ 1 / 0 }}", "division by zero"),
        ("\n{{ base.__class__ }}", "unsafe"),
        ("\n{{ base._pieces }}", "unsafe"),
        ("\n{{ many.append(1) }}", "unsafe"),
        ("\n{% include '../outside.j2' %}", "no template '../outside.j2'"),
        ("\n{% filter upper %}{{ base }}{% endfilter %}", "would lose the origins"),
        ("\n{% autoescape true %}{{ base }}{% endautoescape %}", "would lose the origins"),
    ],
)
def test_a_fault_names_the_template_and_line(render, tmp_path, source, cause):
    (tmp_path / "outside.j2").write_text("outside")
    with pytest.raises(InputError, match=cause) as raised:
        render(source, base=BASE, many=[])
    assert "main.j2:2: " in str(raised.value)


def test_missing_and_undecodable_files_are_input_errors(render, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        Templates(tmp_path / "absent")
    with pytest.raises(InputError, match=r"no template 'absent\.j2'"):
        Templates(tmp_path).render("absent.j2")
    with pytest.raises(InputError, match="not UTF-8"):
        render(b"caf\xe9")


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% for a in range(99999) %}{{ base ~ 'x' * 99999 }}{% endfor %}",
        "{% for a in range(99999) %}{{ range(99999) | sum }}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
        "{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s + n.s %}{% endfor %}",
        "{% set n = namespace(s='x') %}{% for a in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(s=1) %}{% for a in range(60) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s }}",
        "{% for a in range(9) recursive %}{{ loop(range(9)) if loop.depth < 40 }}{% endfor %}",
        "{{ 'x' * 10**12 }}",
        "{{ [0] * 10**12 }}",
        "{{ 9**(9**9) }}",
        "{{ 'x' | center(10**12) }}",
        "{{ 'x'.ljust(10**12) }}",
        "{{ 'a\nb' | indent(width=10**12) }}",
        "{{ '%999999999999d' % 1 }}",
        "{{ '%999999999999d' | format(1) }}",
        "{{ '{:>999999999999}'.format(1) }}",
        "{{ ('x' * 500000) | replace('x', 'y' * 500000) }}",
        "{{ ('x' * 500000).join(range(99999) | map('string') | list) }}",
        "{{ [1] | batch(10**12, 0) | list }}",
        "{{ lipsum(10**9) }}",
        "{{ '%*d' % (10**12, 1) }}",
        "{{ '{:{}}'.format(1, 10**12) }}",
        "{{ ([[1] * 30] * 3000) | sum(start=[]) }}",
    ],
)
def test_a_runaway_template_is_refused_with_its_line(render, source, monkeypatch):
    monkeypatch.setattr("promptkit.framing.templates.limits.MAX_STEPS", 20_000)
    with pytest.raises(InputError, match=r"main\.j2:[23]: the template runs away"):
        render("Fine.\n" + source, base=BASE)


def test_a_text_that_a_loop_builds_up_is_no_runaway(render, monkeypatch):
    monkeypatch.setattr("promptkit.framing.templates.limits.MAX_STEPS", 20_000)
    source = (
        "{% set n = namespace(s='') %}{% for a in names %}{% set n.s = n.s ~ a ~ ',' %}{% endfor %}{{ n.s }}"
    )
    assert str(render(source, names=["a.py"] * 200)) == "a.py," * 200


def test_a_loop_of_few_but_slow_turns_is_refused(render, monkeypatch):
    monkeypatch.setattr("promptkit.framing.templates.limits.MAX_SECONDS", 0.05)
    with pytest.raises(InputError, match="computes for more than"):
        render("{% for a in many %}{% if -1 in many %}{% endif %}{% endfor %}", many=list(range(20_000)))


def test_a_template_that_includes_itself_is_refused(render):
    with pytest.raises(InputError, match="includes itself without end"):
        render("{% include 'main.j2' %}")


def test_a_large_template_is_no_runaway(render):
    source = "{{ book }}{% for a, b in rows %}{{ loop.index }}/{{ loop.length }} {{ (a, b) }}\n{% endfor %}"
    text = render(source, book="word " * 2_000_000, rows=[(1, 2)] * 5_000)
    assert str(text).endswith("\n5000/5000 (1, 2)\n")


def test_a_template_that_computes_for_too_long_is_refused(render, monkeypatch):
    monkeypatch.setattr("promptkit.framing.templates.limits.MAX_SECONDS", 0.05)
    with pytest.raises(InputError, match="computes for more than"):
        render("{% for a in range(9999) %}{{ book | wordcount }}{% endfor %}", book="word " * 99_999)
