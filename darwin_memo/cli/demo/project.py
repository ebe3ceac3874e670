"""The demo's project: an API client that retries with an expired token, and the changes made to it."""

CLIENT = """\
class Client:
    def __init__(self, send, refresh, token):
        self.send, self.refresh, self.token = send, refresh, token

    def get(self, path):
        for _ in range(3):
            status = self.send(path, self.token)
            if status not in (401, 503):
                break
        return status
"""

CLIENT_FIXED = CLIENT.replace(
    "            if status not in (401, 503):\n",
    "            if status == 401:\n"
    "                self.token = self.refresh()\n"
    "                return self.send(path, self.token)\n"
    "            if status != 503:\n",
)

BILLING = """\
from decimal import Decimal


def total(prices):
    return sum(Decimal(price) for price in prices)


def refund(paid, used):
    return Decimal(paid) - Decimal(used)
"""

BILLING_FLOAT_TOTAL = BILLING.replace("Decimal(price)", "float(price)")
BILLING_FLOAT_REFUND = BILLING.replace("Decimal(paid) - Decimal(used)", "float(paid) - float(used)")

FILES = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
    "shop/__init__.py": "",
    "shop/client.py": CLIENT,
    "shop/billing.py": BILLING,
    "tests/test_client.py": """\
from shop.client import Client


def test_an_expired_token_is_refreshed():
    client = Client(lambda path, token: 200 if token == "new" else 401, lambda: "new", "old")
    assert client.get("/orders") == 200


def test_a_busy_server_is_retried():
    answers = [503, 200]
    assert Client(lambda path, token: answers.pop(0), None, "good").get("/orders") == 200
""",
    "tests/test_billing.py": """\
from decimal import Decimal

from shop.billing import refund, total


def test_total():
    assert total(["0.10", "0.20"]) == Decimal("0.30")


def test_refund():
    assert refund("0.30", "0.10") == Decimal("0.20")
""",
}
