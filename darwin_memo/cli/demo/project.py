"""The demo's project: a small shop, and the changes made to it."""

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

CLIENT_LOGS_TOKEN = "import logging\n\n\n" + CLIENT.replace(
    "        return status\n",
    "        if status == 401:\n"
    '            logging.warning("%s refused %s", path, self.token)\n'
    "        return status\n",
)
CLIENT_LOGS_PATH = CLIENT_LOGS_TOKEN.replace('"%s refused %s", path, self.token', '"%s was refused", path')

CLIENT_FIXED = CLIENT_LOGS_PATH.replace(
    "            if status not in (401, 503):\n",
    "            if status == 401:\n"
    "                self.token = self.refresh()\n"
    "                status = self.send(path, self.token)\n"
    "                break\n"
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

COUNTRIES = "DE,19\nFR,20\n"

FILES = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
    "shop/__init__.py": "",
    "shop/client.py": CLIENT,
    "shop/billing.py": BILLING,
    "data/countries.csv": COUNTRIES,
    "shop/rates.py": "RATES = {'DE': 19, 'FR': 20}\n",
    "shop/vat.py": """\
from shop.rates import RATES


def rate(country):
    if country not in RATES:
        raise LookupError(f"no VAT rate for {country}")
    return RATES[country]
""",
    "tools/build.py": """\
from pathlib import Path

rows = (line.split(",") for line in Path("data/countries.csv").read_text().split())
Path("shop/rates.py").write_text(f"RATES = {dict((country, int(rate)) for country, rate in rows)}\\n")
""",
    "tests/test_vat.py": """\
from pathlib import Path

from shop.vat import rate


def test_every_country_has_a_rate():
    for line in Path("data/countries.csv").read_text().split():
        assert rate(line[:2]) > 0
""",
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
