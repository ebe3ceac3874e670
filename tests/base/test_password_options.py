"""Passwords in command lines, netrc files and cookies."""

import pytest

from darwin_memo.base.secrets import mask, secret_variables

COMMANDS = """\
mysql -h db -u app -pWORD shop
mysqldump --single-transaction -uroot -p'WORD' shop > dump.sql
mariadb -e "select 1; select 2" --password WORD
mysqladmin -u root password WORD
docker exec db mysql -uroot -pWORD
sshpass -p WORD ssh -p 2222 build
sshpass -pWORD scp a.tar build:
SSHPASS=WORD sshpass -e ssh build
docker login -u ci -p WORD hub.example.invalid
podman login quay.example.invalid --username ci --password "WORD"
helm registry login hub.example.invalid -u ci -p WORD
helm repo add shop https://charts.example.invalid --username ci --password WORD
echo WORD | docker login -u ci --password-stdin
az login --service-principal -u app -p WORD --tenant shop
twine upload -u ci -p WORD dist/*
redis-cli -h cache -p 6380 -a WORD info
redis-server --requirepass WORD
curl -u ci:WORD https://example.invalid
curl -sSu ci:WORD https://example.invalid
curl -uci:WORD https://example.invalid
curl --proxy-user 'ci:WORD' https://example.invalid
http -a ci:WORD example.invalid
wget --http-password WORD https://example.invalid
mongosh mongodb://db/shop -u app -p WORD
mongodump --host db:27017 -u app --password WORD
PGPASSWORD=WORD psql -h db -p 5432
psql "host=db user=app password=WORD"
psql postgresql://app:WORD@db/shop
db.example.invalid:5432:shop:app:WORD
CREATE USER app WITH PASSWORD 'WORD';
sqlcmd -S db -U sa -P WORD -Q "select 1"
sqlplus app/WORD@shop
ldapsearch -x -D "cn=admin,dc=example,dc=org" -w WORD -b dc=example
ldappasswd -x -w WORD -s WORD uid=sam
smbclient //files/share -U sam%WORD
openssl pkcs12 -in a.p12 -passin pass:WORD -passout pass:WORD
openssl enc -aes-256-cbc -k WORD -in a
ssh-keygen -t ed25519 -N WORD
gpg --batch --passphrase WORD -c a
zip -r -P WORD a.zip a
unzip -P WORD a.zip
7z x a.7z -pWORD
keytool -list -keystore a.jks -storepass WORD -keypass WORD
htpasswd -bc .htpasswd sam WORD
mosquitto_pub -h broker -p 1883 -u app -P WORD
machine api.example.invalid login ci password WORD
machine api.example.invalid password WORD login ci
default login anonymous password WORD""".splitlines()
HARMLESS = """\
docker run -p 9090:90 web
docker run --name mysql -p3306:3306 mysql:8
docker run --name mongo -p 27017:27017 mongo
docker run --name mongo -p 127.0.0.1:27017:27017 mongo
docker login -u ci --password-stdin && docker run -p 80 web
echo "$TOKEN" | docker login -u ci --password-stdin
docker login -u ci -p "$REGISTRY_PASSWORD"
docker login -p is unsafe, so use the `docker login -p` option nowhere
mysql -u app -p shop
mysql -h db -P 3306 --protocol=tcp -p<password>
Start mysql before you run pytest -pno:cacheprovider
Without mongo the suite needs -p no:mongodb
sshpass -e ssh -p 2222 build
sshpass -f secret.txt ssh -p 2222 build
redis-cli -p 6380 info; ls -a src
psql -h db -p 5432 -W shop
sqlcmd -S db -p -Q "select 1"
ldapsearch -x -W -p 389
curl -sS -u "$USER:$TOKEN" https://example.invalid:8443/a
openssl pkcs12 -passin env:KEY_PASSWORD -passout file:pass.txt
ssh-keygen -t ed25519 -N "" -f key
keytool -storepass:env STORE_PASSWORD
unzip -p a.zip notes.txt
mysql .* -p\\S+
The machine learning password check is slow, and the default password policy is strict.
Cookie: theme=dark; lang=en
Set-Cookie: session=<id>; Path=/account/settings; HttpOnly
cookie = request.cookies.get("session"); session_id=request.session_id
curl -b cookies.txt -c cookies.txt https://example.invalid""".splitlines()


@pytest.mark.parametrize(
    "command", [*COMMANDS, "machine files\n  login ci\n  password WORD", "mysql -h db \\\n  -pWORD"]
)
@pytest.mark.parametrize("password", ["quince", "Plum7&Kettle!", "48151623"])
def test_only_the_password_of_a_command_is_masked(command, password):
    for sentence in ("{}", "Run `{}`, then wait."):
        masked = mask(sentence.format(command.replace("WORD", password).replace(f"PASS{password}", "PASSWORD")))
        expected = sentence.format(
            command.replace("WORD", "[masked: password]").replace("PASS[masked: password]", "PASSWORD")
        )
        assert masked.replace("[masked: secret]", "[masked: password]") == expected
        assert mask(masked) == masked


def test_a_quoted_password_is_masked_with_its_spaces_and_a_sentence_keeps_its_full_stop():
    assert mask("sshpass -p 'plum; kettle' ssh build") == "sshpass -p '[masked: password]' ssh build"
    assert mask("Use redis-cli -a quince. It is quick.") == "Use redis-cli -a [masked: password]. It is quick."


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Cookie: theme=dark; sid=VALUE' https://example.invalid",
        "Set-Cookie: login=VALUE; Path=/; HttpOnly",
        "curl -b 'login=VALUE' https://example.invalid",
        "curl --cookie login=VALUE https://example.invalid",
        'headers = {"Cookie": "login=VALUE"}',
        ".example.invalid\tTRUE\t/\tFALSE\t1900000000\tlogin\tVALUE",
        "Send JSESSIONID=VALUE with it.",
    ],
)
def test_a_cookie_is_masked(text):
    masked = mask(text.replace("VALUE", "k3v9x0q7m2z8w1b4t6"))
    assert "k3v9" not in masked and "[masked: cookie]" in masked
    assert mask(masked) == masked


@pytest.mark.parametrize("text", HARMLESS)
def test_ports_options_variables_and_prose_stay(text):
    assert mask(text) == text


def test_a_variable_is_secret_by_its_name_unless_it_is_short_or_a_path():
    secret = {"PAYMENT_API_KEY": "9f8e7d6c5b4a", "PGPASSWORD": "quince-jam"}
    others = {
        "KEYBOARD": "us-dvorak",
        "TOKENIZERS_MODE": "parallel",
        "API_TOKEN": "1",
        "SSH_AUTH_SOCK": "/run/agent.sock",
    }
    assert secret_variables(secret | others) == secret
