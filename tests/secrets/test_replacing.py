import json
from base64 import b64encode
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from promptkit.exports.native.deltas import hide_in_stream
from promptkit.secrets.patterns import find_secrets
from promptkit.secrets.placeholders import PLACEHOLDER
from promptkit.secrets.replacing import Secrets
from tests.exports.credentials import KEY, KEY_LINES, PASSWORD, PRIVATE_KEY, TOKENS, noise


def nested(text, depth):
    for _ in range(depth):
        text = json.dumps({"text": text})
    return text


def unnested(text, depth):
    for _ in range(depth):
        text = json.loads(text)["text"]
    return text


def hidden(text, depth=0):
    return PLACEHOLDER.sub("▇", unnested(Secrets().hide(nested(text, depth)), depth))


@pytest.mark.parametrize(("kind", "token"), TOKENS.items(), ids=list(TOKENS))
def test_a_known_format_is_replaced_whole_and_alike_in_every_export(kind, token):
    secrets = Secrets()
    assert secrets.hide(token).startswith(f"[REDACTED:{kind}:")
    assert secrets.hide(token) == Secrets().hide(token)
    assert secrets.counts() == {kind: 1}
    for before in ("use ", "\n", "\t", "\x1b[31m", "→", "key%3D", "\n-", "("):
        assert hidden(f"{before}{token}, then", depth=2) == f"{before}▇, then"


@pytest.mark.parametrize("depth", [0, 1, 3])
@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("export DB_PASSWORD=▇\nnext", PASSWORD),
        ("DB_PASSWORD=▇ ./run", "swordfish"),
        ('{"password": "▇", "user": "a"}', "correct horse battery"),
        ("password: '▇'", "pässwörd1!"),
        ("config['api_key'] = \"▇\"", noise("key", 32)),
        ("aws_secret_access_key = ▇", noise("aws", 20) + "/+" + noise("more", 18)),
        ("SECRET_KEY_BASE: ▇.", noise("rails", 40)),
        ("mysql --password=▇ db", PASSWORD),
        ("DB_PASS=▇ PWD=/srv/app2024x", PASSWORD),
        ("Server=db;Pwd=▇;", PASSWORD),
        ("password:\t▇", PASSWORD),
        ("machine git.test\nlogin me\npassword ▇", PASSWORD),
        ("sshpass -p ▇ ssh -p 22 host", PASSWORD),
        ("docker login -u me -p ▇", PASSWORD),
        ("https://▇@git.test/shop", noise("user", 32)),
        ("https://blob.test/a?se=1&sig=▇&X-Amz-Signature=▇", noise("signed", 32)),
        ("client-key-data: ▇", noise("kube", 60)),
        ("postgres://app:▇@db.test/app", "postgres"),
        ("redis://:▇@db.test", PASSWORD),
        ("https://api.test/?access_token=▇&page=2", noise("query", 24)),
        ("curl -H 'Authorization: Bearer ▇'", noise("bearer", 30)),
        ("Authorization: Basic ▇", noise("basic", 22) + "=="),
        ('{"name": "x-api-key",\n "value": "▇"}', noise("header", 24)),
        ('{"Cookie": ["▇"]}', "a=b; session=c"),
        ("İİİ AccountKey=▇;Endpoint=x", noise("azure", 44)),
    ],
)
def test_a_value_is_recognised_by_its_name_at_any_depth_of_json(form, secret, depth):
    assert hidden(form.replace("▇", secret), depth) == form


@pytest.mark.parametrize("depth", [0, 2])
@pytest.mark.parametrize(
    "form",
    [
        PRIVATE_KEY,
        PRIVATE_KEY.replace("\n", "\r\n"),
        "\n".join(f"{number:6}→{line}" for number, line in enumerate(PRIVATE_KEY.split("\n"), 1)),
        "\n".join(PRIVATE_KEY.split("\n")[:3])
        + "\nOutput Truncated in /home/dev/work/a/very/long/path/to/it " * 500,
    ],
    ids=["whole", "crlf", "numbered", "cut short"],
)
def test_every_line_of_a_private_key_goes(form, depth):
    expected = form
    for line in KEY_LINES:
        expected = expected.replace(line, "▇")
    assert hidden(form, depth) == expected


@pytest.mark.parametrize(
    "text",
    [
        "task-list-of-all-the-things-2026 and sk-learn-is-a-library-for-python",
        f"gAAAA{noise('sealed', 40)}-{KEY}",
        '{"max_tokens": 12345678, "token": 12345678, "password": null, "secret": {"type": "string"}}',
        '{"text": "Enter your password:", "next": "field"}',
        '{"parts": [{"text": "password="}], "type": "message"}',
        "password = read_password(user2) or settings.oauth2_password",
        "token = oauth2_token\napi_key = os.environ['KEY1']",
        "PASSWORD=$DB_PASSWORD TOKEN=${TOKEN2024} API_KEY=<your key> SECRET=******** API_KEY=your_key_here",
        "The password: something only you know. A bearer of 2026 news.",
        "http://localhost:8080/a@b and ssh://git@host:22/repo",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert hidden(text) == hidden(text, depth=1) == text


def test_a_distinctive_secret_goes_wherever_it_stands_but_a_common_word_does_not():
    secrets = Secrets()
    secrets.learn(f"PASSWORD={PASSWORD} postgres://app:postgres@db")
    assert PLACEHOLDER.sub("▇", secrets.hide(f"Try -p{PASSWORD} on postgres.")) == "Try -p▇ on postgres."


def test_a_secret_has_one_placeholder_however_it_is_escaped():
    secret, secrets = f"{PASSWORD}/é", Secrets()
    written = [f"PASSWORD={secret}", nested(f"PASSWORD={secret}", 2), nested(secret, 1).replace("/", "\\/")]
    written[2] = written[2].replace("\\u00e9", "é")
    assert len({PLACEHOLDER.search(secrets.hide(text))[0] for text in written}) == 1


def test_a_password_cannot_be_found_by_trying_guesses_against_its_placeholder():
    assert Secrets().hide("PASSWORD=swordfish") != Secrets().hide("PASSWORD=swordfish")


def test_redacting_again_changes_nothing():
    once = Secrets().hide(
        f"PASSWORD={PASSWORD} token: {noise('t', 30)} {TOKENS['github-token']} a://b:cdef@g"
    )
    assert Secrets().hide(once) == once


PIECES = [
    KEY,
    PASSWORD,
    PASSWORD[1:],
    "PASSWORD=",
    "token",
    ":",
    "'",
    '"',
    "\\",
    "\n",
    " ",
    "é",
    "/",
    "1",
    ",",
    "}",
]


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7).map("".join), max_size=3), st.integers(0, 2))
def test_json_stays_valid_and_keeps_no_known_secret(texts, depth):
    secrets = Secrets()
    secrets.learn(f"{KEY} PASSWORD={PASSWORD}")
    result = hide_in_stream(nested(json.dumps([{"delta": text} for text in texts]), depth), secrets)
    assert len(json.loads(unnested(result, depth))) == len(texts)
    assert KEY not in result
    assert PASSWORD not in result


@given(st.lists(st.integers(0, len(KEY) + 16), max_size=6), st.integers(0, 1))
def test_a_secret_that_arrived_in_deltas_is_hidden_in_them(cuts, depth):
    text, secrets = f'say "hi\\ {KEY} and go', Secrets()
    secrets.learn(text)
    edges = [0, *sorted(cuts), len(text)]
    events = "\n".join(json.dumps({"delta": text[start:end]}) for start, end in pairwise(edges))
    lines = unnested(hide_in_stream(nested(events, depth), secrets), depth).split("\n")
    assert "".join(json.loads(line)["delta"] for line in lines) == Secrets().hide(text)


@pytest.mark.parametrize(
    "command",
    [
        "psql --password {}",
        "deploy --auth-token '{}' --now",
        "curl -u admin:{} https://api.test",
        'curl -sS --user "me@shop.test:{}" https://api.test',
        "mysqldump -uroot -p{} shop",
        "<password>{}</password>",
    ],
)
def test_a_secret_given_as_an_argument_is_found(command):
    for text in (command.format("Plum7Orchard"), json.dumps(command.format("Plum7Orchard"))):
        assert [text[found.start : found.end] for found in find_secrets(text)] == ["Plum7Orchard"]


@pytest.mark.parametrize(
    "command", ["gh --token $TOKEN", "use --password instead", "docker run -u app:group2000", "mysql -P33060"]
)
def test_other_arguments_are_left(command):
    assert list(find_secrets(command)) == []


@pytest.mark.parametrize(
    ("text", "is_secret"),
    [
        ("curl -H 'Ocp-Apim-Subscription-Key: {}'", True),
        ("STOCK_PAT={}", True),
        ('{{"heliconeAuth": "{}"}}', True),
        ("https://a.example/v1?key={}&page=2", True),
        ('{{"prompt_cache_key": "{}"}}', False),
        ('{{"key": "{}"}}', False),
        ("monkey = {}", False),
    ],
)
def test_a_random_value_under_a_name_that_may_be_a_keys_is_hidden(text, is_secret):
    value = noise("doubtful", 24)
    assert (value not in Secrets().hide(text.format(value))) == is_secret


def test_an_id_or_a_word_under_such_a_name_stays():
    text = '{"session_key": "0199aa11-2222-7333-8444-555566667777", "issue_key": "SHOP-1234"}'
    assert Secrets().hide(text) == text


@pytest.mark.parametrize("kind", TOKENS)
@pytest.mark.parametrize("before", ["log-", "/tmp/deploy_key_", "\\n-"])
def test_a_key_that_is_joined_to_a_name_is_hidden(kind, before):
    assert TOKENS[kind] not in Secrets().hide(f"{before}{TOKENS[kind]}.txt")


def test_the_form_of_a_key_deep_inside_base64_is_chance():
    encoded = f"{noise('before', 200)}-{TOKENS['openai-key']}"
    assert Secrets().hide(encoded) == encoded


@pytest.mark.parametrize("part", [slice(0, 12), slice(-12, None), slice(5, 29), slice(1, None)])
@pytest.mark.parametrize("before", ["", "a", "ab ", "…3 tokens truncated…"])
def test_a_long_part_of_a_known_secret_goes_too(part, before):
    secret, secrets = noise("cut", 40), Secrets()
    secrets.learn(f"API_KEY={secret}")
    assert PLACEHOLDER.sub("▇", secrets.hide(f"{before}{secret[part]}… end")) == f"{before}▇… end"
    assert secrets.counts() == {"secret": 1}


def test_words_that_a_secret_shares_with_other_text_stay():
    secrets, text = Secrets(), "Keys begin with sk-ant-api03-, for claude-sonnet-4-6 in production-database."
    secrets.learn(f"sk-ant-api03-{noise('a', 40)} TOKEN=claude-sonnet-4-6-x9 PASSWORD=production-database-7")
    assert secrets.hide(text) == text


@pytest.mark.parametrize("form", ['"data:image/svg+xml;base64,▇"', '{"data": "▇"}'])
@pytest.mark.parametrize("start", [b"\x89PNG\r\n\x1a\n\0", b"\xff\xd8\xff\xe0", b"%PDF-1.7", b"GIF89a"])
def test_an_image_is_taken_out_of_an_export(form, start):
    text, secrets = (
        form.replace("▇", b64encode(start + bytes(range(200))).decode()),
        Secrets(hides_images=True),
    )
    for written in (text, text.replace("/9", "\\/9")):
        assert PLACEHOLDER.sub("▇", secrets.hide(written)) == form
    assert (len(secrets.images), secrets.counts(), Secrets().hide(text)) == (1, {}, text)
