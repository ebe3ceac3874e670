import base64
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwin_memo.base.secrets import mask
from tests.mcp.test_server import call, talk
from tests.repo import BAD, QUERY

CHANCE = random.Random(6)


def made_up(length, letters=string.ascii_letters + string.digits):
    """Built at run time, so that no scanner takes this file for a leak."""
    return "".join(CHANCE.choices(letters, k=length))


TOKEN = "ghp" + "_" + made_up(36)
KEY = "PRIVATE " + "KEY-----"
SECRETS = [
    ("push with {}", TOKEN),
    ("push with {}.", "github" + f"_pat_{made_up(22)}_{made_up(59)}"),
    ("({})", "glpat" + "-" + made_up(20)),
    ("the id is {}", "AKIA" + made_up(16, string.ascii_uppercase)),
    ("aws_secret_access_key = {}", made_up(40)),
    ("`{}`", "xoxb" + f"-1234567890-{made_up(24)}"),
    ("charge with {}", "sk_" + "live_" + made_up(24)),
    ("use {} for the model", "sk-" + "ant-api03-" + made_up(90)),
    ("use {} for the model", "sk-" + "proj-" + made_up(48)),
    ("maps: {}", "AIza" + made_up(35)),
    ("publish with {}", "npm" + "_" + made_up(36)),
    ("publish with {}", "pypi" + "-AgEIcHlwaS5vcmc" + made_up(60)),
    (f"-----BEGIN RSA {KEY}\n{{}}\n-----END RSA {KEY}", made_up(64)),
    (f"-----BEGIN OPENSSH {KEY}\n{{}}", made_up(64)),
    ("cookie {}", f"eyJ{made_up(17)}.eyJ{made_up(30)}.{made_up(43)}"),
    ("Authorization: Bearer {}", made_up(32)),
    ("Authorization: Basic {}", base64.b64encode(b"deploy:swordfish").decode()),
    ("postgres://app:{}@db.internal/shop", "sw0rd!fish"),
    ("redis://:{}@cache:6379", "swordfish"),
    ("DB_PASSWORD={}", "swordfish"),
    ('password = "{}"', "correct horse"),
    ('{{"api_key": "{}"}}', made_up(20)),
    ("curl -u admin:{} localhost", "swordfish"),
    *(
        (frame, "Xk29fjq8Lp")
        for frame in (
            "DB_PASSWORD_PROD={} first",
            "**Password:** {} for staging",
            'os.environ["DB_PASSWORD"] = "{}"',
            'const apiKey: string = "{}";',
            "postgres://app:my-{}@db/x",
            "<password>{}</password>",
            'password = b"{}"',
            "DB_PASSWORD=Xk29,{}",
            "DB_PASSWORD=Xk29({}",
            "The password is {}.",
        )
    ),
    ("POSTGRES_PASSWORD: {}", "supersecret"),
    ("AWS_SECRET_ACCESS_KEY=/{}", f"{made_up(12)}/aB3{made_up(23)}"),
    ("the card {} was declined", "4111 1111 1111 1111"),
    ("the card {}", "378282246310005"),
]


@pytest.mark.parametrize(("frame", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_masked_once_and_for_all(frame, secret):
    masked = mask(frame.format(secret))
    assert "[masked: " in masked
    assert secret[-8:] not in masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Reverted in 3d3c42e5aac5ba805825da76410c181273ba90b1.",
        "The tenant is 123e4567-e89b-12d3-a456-426614174000.",
        "See src/auth/tokens/refresh_token_store.py and ~/.config/app/secret_key.txt.",
        "Never retry a 401 with the same token: refresh it once.",
        "The password is hashed with argon2. Basic authentication is off; use a bearer token.",
        "token = fetch_token(); api_key = os.environ['API_KEY']; password=${DB_PASSWORD}",
        "Set credentials: 'include' on every fetch. The token is base64-encoded. The password is argon2id hashed.",
        "connect(user=user, password=pw); first_pass=0 require_password=yes token=cancellationToken secret=Settings.JWT_SECRET",
        'GOOGLE_APPLICATION_CREDENTIALS="/etc/gcp/sa.json" docker run -u 1000:1000 image curl localhost',
        "Use sk-learn-compatible-estimators, and order 1234567890123456.",
        "Clone git@example.com:team/shop.git or https://example.com:8443/shop.",
    ],
)
def test_hashes_ids_paths_code_and_prose_survive(text):
    assert mask(text) == text


@given(st.text(), st.text(), st.sampled_from([" ", "\n", "'", "=", "("]))
def test_a_token_is_found_in_any_surroundings(before, after, gap):
    assert TOKEN[4:] not in mask(f"{before}{gap}{TOKEN} {after}")


def on_disk(folder):
    return [
        path for path in folder.rglob("*") if path.is_file() and TOKEN[4:].lower().encode() in path.read_bytes().lower()
    ]


def test_no_way_in_stores_a_secret(repo, tmp_path):
    lesson = repo.json("add", f"Deploy with {TOKEN}", "--when", TOKEN, "--source", TOKEN, "--path", TOKEN)["id"]
    repo.cli("edit", lesson, f"Release with {TOKEN}")
    repo.cli("confirm", repo.lesson, "--note", TOKEN)
    repo.cli("query", f"{QUERY} {TOKEN}", "--task", TOKEN)
    repo.cli("history", "note", TOKEN)
    (tmp_path / "AGENTS.md").write_text(f"# {TOKEN}\n- Publish with {TOKEN}\n")
    (tmp_path / "lessons.jsonl").write_text(json.dumps({"text": f"Tag with {TOKEN}"}))
    assert repo.json("import", tmp_path / "AGENTS.md", tmp_path / "lessons.jsonl")["added"] == 2
    (tmp_path / "chat.jsonl").write_text(json.dumps({"role": "user", "text": f"Try {TOKEN}"}) + "\n")
    assert repo.json("history", "ingest", tmp_path / "chat.jsonl")["added"] == 1

    async def conversation(client):
        await call(client, "memory_add", text=f"Sign with {TOKEN}", when=TOKEN)
        await call(client, "memory_feedback", disputed=[repo.lesson], note=TOKEN)

    talk(repo.path, conversation)
    assert on_disk(repo.store) == []


@pytest.mark.slow
def test_node_ids_and_messages_are_masked_and_still_count_apart(project, tmp_path):
    test = f"""
        import pytest
        from shop.calc import add

        @pytest.mark.parametrize("key", ["{TOKEN}", "{TOKEN}x"])
        def test_key(key):
            assert add(1, 2) == 3, key
    """
    repo = project({"tests/test_keys.py": test})
    result = repo.task({"shop/calc.py": BAD}, output=tmp_path / "report")
    case = "tests/test_keys.py::test_key[[masked: GitHub token]]"
    assert result.broke[1:] == [case, f"{case} #2"]
    assert "[masked: " in (tmp_path / "report/head.log").read_text()
    assert on_disk(repo.store) + on_disk(tmp_path / "report") == []
