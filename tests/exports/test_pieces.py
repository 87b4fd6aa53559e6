import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from promptkit.exports.native.pieces import PieceTrees
from promptkit.journal.pieces import PieceStore
from promptkit.secrets.placeholders import PLACEHOLDER
from promptkit.secrets.replacing import Secrets
from tests.exports.credentials import KEY, KEY_LINES, PASSWORD, PRIVATE_KEY, noise

SECRETS = [
    KEY,
    f"PASSWORD={PASSWORD}",
    PRIVATE_KEY,
    json.dumps({"name": "x-api-key", "value": noise("v", 20)}),
]
LINES = st.lists(st.sampled_from([*SECRETS, "Plain words.", noise("filler", 300)]), min_size=1, max_size=8)


def redacted(wires):
    trees, store = PieceTrees(Secrets()), PieceStore()
    for wire in wires:
        trees.search(*wire)
    for wire in wires:
        body, pieces = trees.redacted(*wire)
        store.define(pieces)
        yield store.join(body)


def shape(text):
    """The text with each run of placeholders as one mark."""
    return PLACEHOLDER.sub("▇", text).replace("▇▇", "▇")


@given(st.lists(LINES, min_size=1, max_size=5), st.integers(0, 3))
def test_bodies_are_redacted_piece_by_piece_as_they_would_be_whole(turns, dropped):
    items = [{"text": "\n".join(lines)} for lines in turns]
    bodies = [json.dumps({"input": items[dropped * (end > 3) : end]}) for end in range(1, len(items) + 1)]
    store, wires = PieceStore(), []
    for body in bodies:
        wires.append(store.split(body))
        store.define(wires[-1][1])
    assert list(map(shape, redacted(wires))) == [shape(Secrets().hide(body)) for body in bodies]


@given(st.lists(st.integers(0, 400), max_size=12))
def test_another_writer_may_cut_anywhere(cuts):
    body = json.dumps({"text": f"{KEY} and PASSWORD={PASSWORD}\n{PRIVATE_KEY}"})
    strings = {
        f"s{number}": body[a:b] for number, (a, b) in enumerate(pairwise([0, *sorted(cuts), len(body)]))
    }
    (text,) = redacted([("body", {"body": list(strings), **strings})])
    assert not any(
        secret[start : start + 8] in text for secret in (KEY, PASSWORD, *KEY_LINES) for start in (0, 6)
    )
    assert " and PASSWORD=" in json.loads(text)["text"]


def test_two_old_pieces_that_first_meet_later_are_searched_together():
    first = ("a", {"name": "PASSWORD=", "gap": " ; ", "value": "hunter", "a": ["value", "gap", "name"]})
    assert shape(list(redacted([first, ("b", {"b": ["name", "value"]})]))[1]) == "PASSWORD=▇"


def test_what_is_searched_grows_with_the_journal_and_not_with_its_bodies():
    def searched(requests):
        sizes, secrets, store, items = [], Secrets(), PieceStore(), []
        secrets.edits = lambda text: sizes.append(len(text)) or []
        trees = PieceTrees(secrets)
        for number in range(requests):
            items.append({"text": noise(str(number), 200)})
            wire = store.split(json.dumps({"input": items}))
            store.define(wire[1])
            trees.search(*wire)
        return sum(sizes)

    assert searched(200) < 12 * searched(20)


def test_many_secrets_are_all_found_again():
    secrets, values = Secrets(), [f"k{noise(str(number), 7 + number % 9)}" for number in range(200)]
    secrets.learn("".join(f"TOKEN={value}\n" for value in values))
    assert shape(secrets.hide(" ".join(values))) == " ".join("▇" * 200)
