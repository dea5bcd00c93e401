"""The masker finds each kind of secret, and changes nothing else.

Fake credentials are concatenated, so that secret scanners do not report this file.
"""

import ast
import base64
import json
import random
import string
from pathlib import Path
from urllib.parse import quote

import pytest

from mcp_kit.protocol.events import Event
from mcp_kit.protocol.masking import (
    MASK_PATTERN,
    Masker,
    find_named_secrets,
    is_secret_name,
    known_values,
    register_secret,
)
from tests.support.traces import make_event, make_request, make_result, wrap_in_http

REPOSITORY_ROOT = Path(__file__).parents[2]
SECRET = "Zq7Lm2" + "Zr9Tb4Kx"
TOKEN_BODY = "a1B2c3D4e5F6" * 3
TOKENS_BY_FORMAT = {
    "github": "ghp" + "_" + TOKEN_BODY,
    "github_fine_grained": "github" + "_pat_" + TOKEN_BODY + "_" + TOKEN_BODY,
    "gitlab": "glpat" + "-" + TOKEN_BODY[:20],
    "slack": "xox" + "b-1234567890-1234567890-" + TOKEN_BODY[:24],
    "google": "AI" + "za" + TOKEN_BODY[:35],
    "google_oauth": "ya29" + "." + TOKEN_BODY,
    "aws": "AK" + "IA" + "Q7LM2ZR5TB4KXW3P",
    "jwt": "ey" + "JhbGciOiJIUzI1NiJ9." + "ey" + "JzdWIiOiIxIn0." + TOKEN_BODY,
    "openai": "sk" + "-proj-" + TOKEN_BODY,
    "anthropic": "sk" + "-ant-api03-" + TOKEN_BODY + "-AA",
    "stripe": "sk" + "_live_" + TOKEN_BODY[:24],
    "hugging_face": "hf" + "_" + TOKEN_BODY[:34],
    "npm": "npm" + "_" + TOKEN_BODY,
}
KEY_LINES = [base64.b64encode(random.Random(seed).randbytes(48)).decode() for seed in range(3)]
KEY_LINES.append("Qk0=")
PRIVATE_KEY = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----\n"]
)
SECRET_NAMES = [
    *["github_token", "dbPassword", "new_password", "OPENAI_API_KEY", "x-api-key", "PGPASSWORD"],
    *["aws_secret_access_key", "Authorization", "webhook_secret", "clientSecret", "CARRIER_KEY"],
    *["password_confirmation", "API_KEY_OPENAI", "privateKey", "token", "set-cookie", "db_pass"],
    *["password confirmation", "user[password]", "Secret Access Key", "github-pat"],
]
LABEL_TEMPLATES = [
    *["{'api_key': 'VALUE'}", 'API_KEY="VALUE"', "password: VALUE", "api_key = VALUE"],
    *["AWS_SECRET_ACCESS_KEY=VALUE", "Authorization: Basic VALUE", "X-API-Key: VALUE"],
    *['got {\\"password\\": \\"VALUE\\"} ok', "run --token VALUE now", "run --api-key=VALUE"],
    *["<password>VALUE</password>", "API key: VALUE.", "The password is VALUE", "Bearer VALUE"],
    *["postgres://app:VALUE@db/shop", "http://h/mcp?a=1&access_token=VALUE&b=2", "/cb?code=VALUE"],
    *["grant_type=refresh_token&refresh_token=VALUE", "/x?next=%2Fa%3Ftoken%3DVALUE"],
    *['os.environ["API_KEY"] = "VALUE"', 'api_key: str = "VALUE"', "**Password:** VALUE"],
    *[
        "Server=db;Password=VALUE;User Id=3",
        "rejected token VALUE",
        "curl -u ada:VALUE http://h",
        "password: |\n  VALUE\nuser: ada",
        "a=1&user[password]=VALUE",
        'log {"token": "VALUE',
    ],
]


@pytest.fixture(autouse=True)
def isolated_secret_registry(monkeypatch):
    monkeypatch.setattr(known_values, "_registered_secrets", [])


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_mask_value_secret_name_masks_value(name):
    assert is_secret_name(name)
    assert Masker().mask_value({"data": [{name: "abc"}]}) == {"data": [{name: "[masked-1]"}]}


@pytest.mark.parametrize(
    "name",
    [
        *["progressToken", "maxTokens", "max_tokens", "secretary", "token_type", "token_endpoint"],
        "TOKEN_VARIABLE",
        *["nextPageToken", "SORT_KEY", "key", "keyword", "author", "PWD", "password_file"],
        *["authorization_servers", "has_password", "tokenizer", "publicKey", "www-authenticate"],
    ],
)
def test_mask_value_non_secret_name_keeps_value(name):
    assert not is_secret_name(name)
    assert Masker().mask_value({name: SECRET}) == {name: SECRET}


@pytest.mark.parametrize(
    "value",
    [
        {"args": ["--token", SECRET, "--verbose"]},
        {"env": [{"name": "DB_PASSWORD", "value": SECRET}]},
        {"api_keys": [SECRET]},
        {"credentials": {"user": "ada", "pw": SECRET}},
        {"inputSchema": {"properties": {"password": {"type": "string", "default": SECRET}}}},
        {"text": json.dumps({"inner": json.dumps({"password": SECRET})})},
        {"weather_key": SECRET},
    ],
)
def test_mask_value_indirect_name_masks_only_secret(value):
    expected = json.loads(json.dumps(value).replace(SECRET, "[masked-1]"))
    assert Masker().mask_value(value) == expected


@pytest.mark.parametrize("template", LABEL_TEMPLATES)
def test_mask_text_labeled_secret_masks_only_secret(template):
    for encode in (str, lambda text: json.dumps({"text": text})):
        masked = Masker().mask_text(encode(template.replace("VALUE", SECRET)))
        assert masked == encode(template.replace("VALUE", "[masked-1]"))
        assert Masker().mask_text(masked) == masked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("password: swordfish\nuser: ada", "password: [masked-1]\nuser: ada"),
        ("passphrase: correct horse battery", "passphrase: [masked-1]"),
        (f"Cookie: theme=dark; sid={SECRET}\nHost: a", "Cookie: [masked-1]\nHost: a"),
        ("password='it is \\' long' ok", "password='[masked-1]' ok"),
        ("password=" + "a1" * 5000 + " ok", "password=[masked-1] ok"),
        ("http://app:p@ss@db/x", "http://app:[masked-1]@db/x"),
    ],
)
def test_mask_text_unusual_value_masks_whole_value(text, expected):
    assert Masker().mask_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "The provider refused the API key. Check OPENAI_API_KEY, or api_key=.",
        "It refused the key. Set OPENAI_API_KEY=... in .env.",
        'Pass headers={"Authorization": "Bearer <token>"} or --header "Authorization: Bearer TOKEN".',
        "The server answered 401. It wants a valid token in an Authorization header.",
        'Bearer resource_metadata="http://127.0.0.1/x", error="invalid_token"',
        "Args:\n    password: The user's password.\n    token: str",
        "Invalid token: expired. MCP_TOKEN: not set. Bearer authentication failed.",
        'AccessToken(token=token, api_key=os.environ["KEY"], secret=self.secret)',
        'input("Password: ") + f"Bearer {token}"',
        "max_tokens=5, /weather?state=Oregon&code=US, sk-learn-pipeline-tutorial-part-one",
        '{"env": {"API_KEY": "${API_KEY}"}, "password": 12345678, "token": null}',
        '{"properties": {"password": {"type": "string", "title": "Password"}}}',
    ],
)
def test_mask_text_non_secret_text_is_unchanged(text):
    assert Masker().mask_text(text) == text


@pytest.mark.parametrize("name", TOKENS_BY_FORMAT)
def test_mask_text_well_known_format_is_masked_without_label(name):
    for template in ("found VALUE.", '{"note":"a\\nVALUE"}', "'a\\nVALUE'", "\x1b[31mVALUE"):
        expected = template.replace("VALUE", "[masked-1]")
        assert Masker().mask_text(template.replace("VALUE", TOKENS_BY_FORMAT[name])) == expected
        assert Masker().mask_document(template.replace("VALUE", TOKENS_BY_FORMAT[name])) == expected


@pytest.mark.parametrize("kind", ["stderr", "stray"])
def test_mask_events_private_key_across_calls_masks_every_line(kind):
    masker = Masker()
    lines = (PRIVATE_KEY + "done\n").splitlines(keepends=kind == "stderr")
    masked = [masker.mask_events([Event(kind, "server", line)])[0].text.strip() for line in lines]
    assert masked[1:5] == [f"[masked-{index}]" for index in range(1, 5)]
    assert masked[5:] == [line.strip() for line in lines[5:]]


def test_mask_events_secret_split_between_stderr_reads_is_masked():
    chunks = ["pass", "word: Zq7L", "", "m2Zr9Tb4Kx\nready\n"]
    masked = Masker().mask_events([Event("stderr", "server", chunk) for chunk in chunks])
    assert [event.text for event in masked] == [
        "pass",
        "word: [masked-1]",
        "",
        "[masked-1]\nready\n",
    ]


def test_mask_events_known_word_keeps_protocol_fields_and_numbers():
    response = make_result(
        12345678, description="complete", note="was complete, completely 12345678"
    )
    masked = Masker(["complete", "description", "12345678"]).mask_events([response])[0]
    assert masked.id == 12345678
    assert masked.result == {
        "resultType": "complete",
        "description": "[masked-1]",
        "note": "was [masked-1], completely [masked-2]",
    }


def test_mask_events_thousands_of_secrets_masks_every_earlier_echo():
    secrets = [f"{SECRET}{index:05}" for index in range(3000)]
    events = [make_result(1, text=f"echo{secret}") for secret in secrets]
    events += [make_request(2, "tools/call", arguments={"token": secret}) for secret in secrets]
    masked = Masker().mask_events(events)
    assert [event.result["text"] for event in masked[:3000]] == [
        f"echo{event.params['arguments']['token']}" for event in masked[3000:]
    ]
    assert not any(SECRET in event.text for event in masked)


def test_mask_events_basic_authorization_masks_decoded_password():
    header = "Basic " + base64.b64encode(f"ada:{SECRET}".encode()).decode()
    events = [
        wrap_in_http(make_request(1, "ping"), authorization=header),
        make_event("server", f"rejected {SECRET}"),
    ]
    masked = Masker().mask_events(events)
    assert masked[0].http.headers["authorization"] == "Basic [masked-1]"
    assert masked[1].text == "rejected [masked-2]"


@pytest.mark.parametrize("prefix", ["", "é ", "\udcff "], ids=["ascii", "accent", "surrogate"])
@pytest.mark.parametrize("text", [f"password: {SECRET}", *TOKENS_BY_FORMAT.values()])
def test_mask_text_secret_after_any_character_passes_prefilter(prefix, text):
    assert "[masked-1]" in Masker().mask_text(prefix + text)


def test_mask_text_blob_with_secret_stays_base64():
    blob = base64.b64encode(f"DB_PASSWORD={SECRET}".encode()).decode()
    masker = Masker()
    masked = masker.mask_text(json.dumps({"blob": blob}))
    assert base64.b64decode(json.loads(masked)["blob"], validate=True) == b"[masked-1]"
    assert masker.restore_secrets(masked) == json.dumps({"blob": blob})


def test_mask_text_existing_mask_is_not_reused():
    assert Masker().mask_text(f"[masked-1] password={SECRET}") == "[masked-1] password=[masked-2]"


def test_mask_known_secrets_encoded_variants_are_masked():
    secret = 'p@ss "wörd"/\\9'
    for variant in (quote(secret, safe=""), repr(secret), json.dumps([json.dumps([secret])])):
        assert "9" not in Masker([secret]).mask_known_secrets(variant)


def test_restore_secrets_edited_text_keeps_original_escapes():
    secret = 'a"b\\c 12345'
    text = json.dumps({"password": secret, "text": json.dumps([secret]), "count": 1})
    masker = Masker()
    edited = masker.mask_text(text).replace('"count": 1', '"count": 2')
    assert "12345" not in edited
    assert masker.restore_secrets(edited) == text.replace('"count": 1', '"count": 2')


def test_register_secret_existing_masker_masks_value():
    masker = Masker()
    assert masker.mask_text(f"a {SECRET}") == f"a {SECRET}"
    register_secret(SECRET)
    assert (
        masker.mask_text(f"a {SECRET}") == Masker().mask_document(f"a {SECRET}") == "a [masked-1]"
    )


def test_find_named_secrets_environment_and_arguments_returns_only_secrets():
    env = {"DB_PASSWORD": "one", "DATABASE_URL": "postgres://a:two@db/x", "SORT_KEY": "name"}
    argv = ["server", "--token", "three", "--api-key=four", "-H", f"Authorization: Bearer {SECRET}"]
    assert set(find_named_secrets(env, argv)) == {"one", "two", "three", "four", SECRET}


def test_mask_document_course_files_are_unchanged():
    paths = [*REPOSITORY_ROOT.glob("exercises/**/*.py"), *REPOSITORY_ROOT.glob("solutions/**/*.py")]
    paths += REPOSITORY_ROOT.glob("notebooks/*.ipynb")
    assert len(paths) > 50
    texts = {path.name + str(index): path.read_text("utf-8") for index, path in enumerate(paths)}
    assert [name for name, text in texts.items() if Masker().mask_document(text) != text] == []


def test_mask_document_python_masks_only_real_credentials():
    template = (
        'API_KEY = "VALUE"\nclient = Client(api_key="VALUE", token=token_v2, secret=load(1))\n'
        'password = "made-up-9082"\ntoken: Base64Str\nsecret = f"{prefix}12345678"\n'
    )
    masked = Masker().mask_document(
        template.replace("VALUE", SECRET) + f'PEM = """{PRIVATE_KEY}"""'
    )
    assert masked.startswith(template.replace("VALUE", "[masked-1]"))
    assert not any(line in masked for line in KEY_LINES)
    assert len(ast.parse(masked).body) == 6


def test_mask_document_notebook_masks_sources_and_outputs():
    source = [f'TOKEN = "{SECRET}"\n', *PRIVATE_KEY.splitlines(keepends=True)]
    notebook = json.dumps(
        {"cells": [{"source": source, "outputs": [{"text": [SECRET]}]}]}, indent=1
    )
    cell = json.loads(Masker().mask_document(notebook))["cells"][0]
    assert cell["source"][0] == 'TOKEN = "[masked-1]"\n'
    assert cell["source"][2:6] == [f"[masked-{index}]\n" for index in range(2, 6)]
    assert cell["outputs"] == [{"text": ["[masked-1]"]}]


def test_mask_document_environment_file_masks_credential():
    text = "export DB_PASSWORD=VALUE\nOPENAI_API_KEY=your-key-here\nMODEL=gpt-4o-mini\n"
    masked = Masker().mask_document(text.replace("VALUE", "hunter2024"))
    assert masked == text.replace("VALUE", "[masked-1]")


def generate_secret(random_generator, alphabet=string.ascii_letters + string.digits):
    return (
        "Q7"
        + "".join(random_generator.choices(alphabet, k=random_generator.randint(12, 40)))
        + "z3"
    )


def generate_value_with_secret(random_generator):
    """Return a value that contains a secret, the same value with `<>` for it, and the secret."""
    detection_method = random_generator.choice(["field", "label", "format"])
    if detection_method == "field":
        secret = generate_secret(random_generator, string.printable + "é😀")
        name = random_generator.choice([name for name in SECRET_NAMES if name != "token"])
        return {name: secret}, {name: "<>"}, secret
    secret = generate_secret(random_generator)
    template = random_generator.choice(LABEL_TEMPLATES)
    if detection_method == "format":
        secret = (
            random_generator.choice(["ghp" + "_", "sk" + "-ant-", "hf" + "_"]) + secret + TOKEN_BODY
        )
        template = "see VALUE here"
    return template.replace("VALUE", secret), template.replace("VALUE", "<>"), secret


@pytest.mark.parametrize("seed", range(20))
def test_mask_events_random_secrets_masks_them_and_nothing_else(seed):
    random_generator = random.Random(seed)
    non_secret_values = [1.50, 12345678, None, "é😀\n\\", "the token expired", {"maxTokens": 5}]
    events = []
    expected_texts = []
    for _ in range(30):
        value, expected, secret = generate_value_with_secret(random_generator)
        pairs = [(value, expected), (f"echo {secret}!", "echo <>!")]
        for pair in pairs:
            options = {
                "ensure_ascii": random_generator.random() < 0.5,
                "separators": random_generator.choice([(",", ":"), (" , ", " :  ")]),
            }
            for _ in range(random_generator.randint(0, 3)):
                sibling = random_generator.choice(non_secret_values)
                pair = [{"a": sibling, "b": [item]} for item in pair]
                if random_generator.random() < 0.5:
                    pair = [json.dumps(item, **options) for item in pair]
            text, expected_text = (
                json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"x": item}}, **options)
                for item in pair
            )
            index = random_generator.randint(0, len(events))
            events.insert(index, make_event("server", text))
            expected_texts.insert(index, expected_text)
    assert [
        MASK_PATTERN.sub("<>", event.text) for event in Masker().mask_events(events)
    ] == expected_texts


@pytest.mark.parametrize("seed", range(5))
def test_masker_random_fragments_keep_json_and_python_parseable(seed):
    random_generator = random.Random(seed)
    fragments = [
        *["password", "API_KEY", "Bearer ", "?code=", "://u:", "@", "=", ": ", " ", "%41", "é"],
        *['"', "'", "\\", "\n", "\udcff", "{", "[masked-1]", SECRET, PRIVATE_KEY[:31]],
    ]
    for _ in range(500):
        text = "".join(random_generator.choices(fragments, k=random_generator.randint(1, 9)))
        source = json.dumps({text: [text, {"password": text}], "count": 1})
        masker = Masker()
        masked = masker.mask_text(source)
        assert masker.restore_secrets(masked) == source
        assert json.loads(masked)["count"] == 1
        assert json.loads(Masker().mask_document(source))["count"] == 1
        assert len(ast.parse(Masker().mask_document(f"a = {text!r}\nb = 1")).body) == 2
