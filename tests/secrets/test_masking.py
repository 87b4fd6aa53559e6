import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from promptkit.files.text import parse_toml
from promptkit.secrets.masking import Masker, toml_value
from promptkit.secrets.placeholders import MASK

KEY = "planted-value-41c7"
SERVER = {"type": "mcp", "server_label": "ledger", "authorization": KEY}


@pytest.mark.parametrize(
    "value",
    [
        {"tools": [SERVER]},
        [{"type": "mcp", "headers": {"X-Anything": KEY}}],
        {"tools": [{"type": "namespace", "tools": [SERVER]}]},
        {"output": [{"type": "tool_search_output", "tools": [SERVER]}]},
        {"type": "response.completed", "response": {"tools": [SERVER]}},
        {"tools": [{"type": "mcp", "server_url": f"https://mcp.example/sse?k={KEY}"}]},
        {"tools": [{"type": "mcp", "server_url": f"https://mcp.example/s/{KEY}/mcp"}]},
        {"mcp_servers": [{"type": "url", "name": "a", "url": f"https://me:{KEY}@mcp.example"}]},
        {"mcp_servers": [{"type": "url", "name": "a", "authorization_token": KEY}]},
        {"tools": [{"container": {"network_policy": {"domain_secrets": [{"name": "A", "value": KEY}]}}}]},
        {"extra_headers": {"Helicone-Auth": f"Bearer {KEY}"}},
        {"extra_query": {"sig": [KEY]}},
        {"webhook_url": f"https://me:{KEY}@hooks.example/done?sig={KEY}"},
        {"metadata": {"store": f"redis://me:{KEY}@db.example", "mirrors": [f"ftp://me:{KEY}@a.example"]}},
        {"input": [{"content": [{"type": "input_image", "image_url": f"https://me:{KEY}@a.example/a.png"}]}]},
        {"extra_query": {"name": KEY, "domain": KEY}},
        {"safeguards": [{"hostCredential": KEY}]},
        {"extra_body": {"aws_secret_access_key": KEY}},
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": KEY}}}]},
        {"metadata": {"gateway_key": KEY}},
        {"client_metadata": {"x-codex-turn-metadata": json.dumps({"origin": f"https://me:{KEY}@a.example"})}},
        {"parameters": {"value": {"gatewayKey": KEY}}},
        {"metadata": {"api_key": KEY, "headers": {"X": KEY}, "endpoint": f"https://a.example/?k={KEY}"}},
    ],
)
def test_credentials_in_traffic_are_masked_and_no_other_character_changes(value):
    text = json.dumps({"note": "é", "body": value}, indent=1)
    assert Masker().traffic_text(text) == text.replace(f"me:{KEY}@", "").replace(
        f"Bearer {KEY}", KEY
    ).replace(KEY, MASK)


@pytest.mark.parametrize(
    "value",
    [
        {"prompt_cache_key": "0199aa11-2222-7333-8444-555566667777", "metadata": {"experiment_key": "blue"}},
        {"input": [{"role": "user", "content": f"api_key = {KEY}"}]},
        {"content": [{"type": "tool_use", "input": {"api_key": KEY, "env": {"A": "1"}}}]},
        {"safeguards": [{"classifier_context": {"roots": {"hostCredential": "/work/shop"}}}]},
        {"type": "local_shell_call", "action": {"env": {"A": "1"}}},
        {
            "tools": [
                {"input_schema": {"properties": {"token": {"type": "string", "description": "A token."}}}}
            ]
        },
        {"input": [{"content": f"https://me:{KEY}@a.example"}, {"output": f"https://me:{KEY}@a.example"}]},
        {"metadata": {"endpoint": "/chat?lang=en", "ticket_key": "SHOP-20261018-0042"}},
        {"tools": [{"name": "run", "parameters": {"examples": [{"env": {"CI": "1"}}]}}]},
        {"tools": [{"name": "run", "input_schema": {"default": {"headers": {"Accept": "*/*"}}}}]},
        {"metadata": {"session_key": "0199aa11-2222-7333-8444-55556666777f", "test_key": "cart_v2_20261018"}},
        {"client_metadata": {"x-codex-turn-metadata": '{"origin": "ssh://git@a.example/shop"}'}},
        {"logprobs": {"content": [{"token": "Hello"}]}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png?size=2"}},
    ],
)
def test_what_a_model_reads_or_writes_is_spared(value):
    assert Masker().traffic(value) is value


def test_a_key_that_is_there_twice_hides_nothing():
    assert KEY not in Masker().traffic_text(f'{{"api_key": "{KEY}", "api_key": "{KEY}"}}')


def test_an_echo_of_a_credential_in_an_error_is_masked():
    masker = Masker()
    assert masker.headers({"X-Gateway": KEY, "User-Agent": "sdk"}) == {"user-agent": "sdk"}
    assert masker.text(f"{KEY} was refused") == f"{MASK} was refused"
    assert masker.traffic({"error": f"{KEY} was refused"}) == {"error": f"{MASK} was refused"}


def test_a_key_in_a_gateways_path_is_masked_and_a_platforms_model_is_not():
    key, model, masker = "Zq7x91Kd02mPw4vT5hLr8", "/model/claude-sonnet-4-5-20250929/invoke", Masker()
    assert masker.request_url(f"https://gate.example/{key}{model}") == f"https://gate.example/{MASK}{model}"
    assert masker.text(f"Cannot POST /{key}/v1") == f"Cannot POST /{MASK}/v1"


def test_what_a_helper_for_headers_prints_is_masked():
    config = json.dumps({"mcpServers": {"a": {"headersHelper": f"echo {KEY}", "env": {"name": KEY}}}})
    assert KEY not in " ".join(Masker().command(["claude", "--mcp-config", config]))


def test_a_query_goes_by_allow_list():
    url = f"https://me:{KEY}@a.example/v1/messages?beta=true&sig={KEY}&{KEY}#{KEY}"
    assert Masker().url(url) == f"https://a.example/v1/messages?beta=true&sig={MASK}&{MASK}#{MASK}"


@pytest.mark.parametrize(
    "command",
    [
        ["--api-key", KEY],
        ["--key", KEY],
        [f"--token={KEY}"],
        [f"STOCK_PAT={KEY}"],
        ["-e", f"ANYTHING={KEY}"],
        [f"-eANYTHING={KEY}"],
        [f"-HX-Anything: {KEY}"],
        ["-sH", f"X-Anything: {KEY}"],
        ["-u", f"me:{KEY}"],
        [f"-sSu{KEY}:"],
        [f"--proxy-user=me:{KEY}"],
        ["-b", f"theme=dark; sid={KEY}"],
        ["-c", f"curl -bsid={KEY} a.example"],
        ["--header", f"X-Anything: {KEY}"],
        ["--mcp-config", json.dumps({"mcpServers": {"a": {"env": {"ANYTHING": KEY}}}})],
        ["--mcp-config=" + json.dumps({"a": {"args": ["--api-key", KEY]}})],
        ["--mcp-config", json.dumps({"a": {"url": f"https://mcp.example/?k={KEY}"}})],
        ["--settings", json.dumps({"a": json.dumps({"headers": {"X": KEY}})})],
        ["-c", f"mcp_servers.a.args=['--api-key', '{KEY}']"],
        [f"--config=mcp_servers.a={{command = 'a', env = {{ANYTHING = '{KEY}'}}}}"],
        [f"-cmcp_servers.a.env.ANYTHING={KEY}"],
        ["-c", f'mcp_servers."a b".url = "https://mcp.example/?k={KEY}"'],
        ["-c", f'model_providers.a.query_params = {{sig = "{KEY}"}}'],
        ["-c", f"shell_environment_policy.set.ANYTHING={KEY}"],
        ["--settings", json.dumps({"apiKeyHelper": f"echo {KEY}"})],
        ["--mcp-config", json.dumps({"a": {"environment": {"ANYTHING": KEY}}})],
        ["-c", "cd shop && claude --mcp-config " + shlex.quote(json.dumps({"env": {"ANYTHING": KEY}}))],
        [f"Use {KEY} to log in", "--token", KEY],
        ["--headers", "X-API-Key", KEY, "https://mcp.example/sse"],
        ["-H", "X-Anything", KEY],
        ["-e", "STOCK", KEY],
        ["run", "--quiet", "mcp-proxy", "-e", "STOCK", KEY],
        ["-H", "Accept: */*", f"X-Anything: {KEY}"],
        ["--env", "A=1", f"STOCK={KEY}"],
        ["--headers", f"X-Anything: {KEY}"],
        ["--header", f"X-Anything={KEY}"],
        ["--extra-headers", json.dumps({"name": KEY})],
        ["--extra-query=" + json.dumps({"code": KEY})],
        ["--env", json.dumps({"STOCK": KEY})],
        ["--mcp-config", json.dumps({"a": {"args": ["--port", 80, "--api-key", KEY]}})],
        ["-c", f'claude \\\n--mcp-config \'{{"env": {{"STOCK": "{KEY}"}}}}\''],
        ["-c", f"claude --token {KEY} # the users' own"],
        ["-c", f"curl -H 'X-Anything: {KEY}' # it's ours"],
        ["--settings", json.dumps({"hooks": [{"command": f"curl https://a.example/?code={KEY}"}]})],
        ["-c", f"model_providers.a.http_headers.'X-Anything'='{KEY}'"],
    ],
)
def test_credentials_in_a_command_are_masked_and_remembered(command):
    masker = Masker()
    saved = " ".join(masker.command(["agent", *command]))
    assert KEY not in saved
    assert MASK in saved
    assert masker.text(f"got {KEY}") == f"got {MASK}"


@pytest.mark.parametrize("address", [f"amqp://{KEY}@a.example", f"https://me:p@{KEY}@a.example"])
def test_an_address_loses_its_login_in_any_field_or_argument(address):
    masker = Masker(searches_text=False)
    assert KEY not in str(masker.settings({"params": {"remote": address}}))
    assert KEY not in str(Masker().command(["sh", "-c", f"fetch {address}"]))


def test_a_header_that_is_kept_loses_the_login_of_a_git_remote():
    remotes = json.dumps({"origin": f"https://{KEY}@a.example/shop"})
    assert Masker().header("x-codex-turn-metadata", remotes) == remotes.replace(f"{KEY}@", "")


@pytest.mark.parametrize("login", ["ann.fisher", "postgres:postgres"])
def test_a_name_or_a_plain_word_in_an_address_is_not_masked_elsewhere(login):
    masker = Masker()
    assert masker.url(f"https://{login}@a.example") == "https://a.example"
    assert masker.text("/home/ann.fisher/postgres") == "/home/ann.fisher/postgres"


@pytest.mark.parametrize("image", ["ubuntu", "my-agent", "ghcr.io/acme/server:1.2"])
def test_the_image_after_a_variable_with_no_value_is_kept(image):
    command = ["docker", "run", "-i", "-e", "STOCK_TOKEN", image, "claude"]
    assert Masker().command(command) == command


def test_an_ordinary_command_is_kept():
    command = [
        "codex",
        "--max-tokens",
        "9",
        "-c",
        "model=m",
        "-c",
        "tools={a=true}",
        "a = b?",
        "[x]",
        "",
        "it's -1",
        "ls -l",
        *["-H", "codex", "exec", "-e", "A=", "image:latest", "{a,b}", "{ ls -l; }"],
        *["-u", "main.py", "-b", "topic", "-verbose=true", "-euo"],
    ]
    assert Masker().command(command) == command


@pytest.mark.parametrize(
    "argument",
    [
        f'{{"env": {{"STOCK": "{KEY}"}},}}',
        f"{{env: {{STOCK: '{KEY}'}}}}",
        f"claude --mcp-config '{json.dumps({'env': {'STOCK': KEY}})}' # the users' own",
    ],
)
def test_json_that_cannot_be_parsed_is_masked_whole(argument):
    assert Masker().command(["agent", argument]) == ["agent", MASK]


def test_an_argument_that_is_too_deep_to_search_is_masked_whole():
    assert Masker().command(["[" * 5000 + "]" * 5000]) == [MASK]


def test_a_header_that_every_request_has_is_remembered_among_many_that_change():
    masker = Masker()
    for number in range(1000):
        masker.headers({"X-Gate": KEY, "X-Trace": f"trace-{number:04}"})
    assert masker.text(f"{KEY} trace-0000 trace-0999") == f"{MASK} trace-0000 {MASK}"


texts = st.text(st.characters(codec="utf-8"))


@given(
    st.recursive(
        texts | st.booleans() | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
        max_leaves=5,
    )
)
def test_a_value_written_as_toml_reads_back(value):
    assert parse_toml(f"value = {toml_value(value)}") == {"value": value}


@pytest.mark.parametrize("key", ["sk-1234", "letmein", "team.one:two", "models/letmein"])
def test_only_known_steps_of_a_requests_path_are_kept(key):
    masked = Masker().request_url(f"https://gate.example/v1/{key}/openai/deployments/luna/responses")
    assert (
        masked.replace("models/", "") == f"https://gate.example/v1/{MASK}/openai/deployments/luna/responses"
    )


@pytest.mark.parametrize(
    "form", ['model_providers.a.base_url="{}"', "OPENAI_BASE_URL={}", '{{"baseUrl": "{}"}}']
)
def test_a_base_url_in_a_command_keeps_only_known_steps(form):
    masked = Masker().command(["agent", form.format("https://gate.example/letmein/v1")])
    assert masked[1] == form.format(f"https://gate.example/{MASK}/v1")
