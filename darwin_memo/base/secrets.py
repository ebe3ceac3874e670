"""Masks credentials in text, and makes text from a person or an agent fit to be stored.

The rules are at the end, after the tests that they use. Each runs in linear time, and is compiled only when one of its
hints occurs.
"""

import base64
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import contains_any, unix_lines

MASK = "[masked: "
TEXT_LIMIT = 8_000
LABEL_LIMIT = 1_000
_MAX_PASSES = 20
_SECRET_VARIABLE = re.compile(
    r"SECRET|TOKEN(?!IZ)|PASS(WORD|WD|PHRASE)|CREDENTIAL|(API|ACCESS|PRIVATE)KEY"
    r"|(^|_)(KEYS?|PASS|PW|PAT|AUTH|DSN|SALT|COOKIE|WEBHOOK|JWT|BEARER)(_|\d*$)|_PWD$|CONNECTION_?STRING",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|BACKEND|MODE|METHOD)$|^GIT_CONFIG_KEY_", re.IGNORECASE
)
_KEY_EDGE = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_NAME_HINTS = ("pass", "pwd", "secret", "token", "key", "credential", "_auth")
_NAME = (
    r"(?P<name>(?i:(?<!by)pass(?:word|wd|phrase)|_pass|(?<![A-Za-z$])pwd|secret|token|credentials?|_auth"
    r"|(?:api|access|secret|private|account|signing|encryption|license|master)[-_ ]?key(?:_base)?))"
    r"(?i:_(?:prod|production|staging|dev|test|live|local|old|new|admin|root|value)|_?\d{1,2})?"
)
_JARGON = r"(?i:(base\d\d|argon2|sha-?\d+|md5|utf-?\d+|aes-?\d+|[rhe]s\d{3}|pbkdf2|oauth2|ed25519|uuid\d|\d+-)[a-z-]*)"
_PROSE_WORDS = frozenset(
    """a an and are argument as at because but by can does flag followed for from here if in instead is it must not on
    only option or parameter plus prompts puts should since so switch takes that the then to unless was when which
    will with without would""".split()
)
_NETRC_GAP = r"(?:\s|\\n){1,20}+"
_NETRC_LOGIN = rf"(?:login|user|account){_NETRC_GAP}[^\s\\]{{1,200}}+{_NETRC_GAP}"
_COOKIE = r"""[\w.$%-]{1,100}+=(?:"[^\s;"]{1,4000}+"|[^\s;'"`\\]{0,4000}+)"""
_COOKIES = rf"(?P<secret>{_COOKIE}(?:; ?{_COOKIE}){{0,50}})"


class _Rule(NamedTuple):
    """One kind of secret. The group `secret` is masked, or else the whole match, unless `confirm` rejects the match.

    `hints` are in lower case. A rule without any always runs.
    """

    name: str
    hints: tuple[str, ...]
    pattern: str
    confirm: Callable[[re.Match[str]], bool] | None = None


class _Option(NamedTuple):
    """Where a well-known program takes a password on its command line. The same letter is a port to most others.

    `programs` and `flags` are patterns. `hints` are words in lower case, one of which every such command has.
    A character of `ends` ends the password.
    """

    hints: str
    programs: str
    flags: str
    ends: str = ""


_THEN = r"(?:[ \t]++|=)"
_USER = r"['\"]?+(?!\d+:\d+\b)[\w.@\\+$-]{0,100}+"
_LONG = rf"--password{_THEN}"

_PASSWORD_OPTIONS = (
    # With a space after -p, MySQL asks for the password, and the next word is the database.
    _Option("mysql maria", r"(?:mysql|mariadb)[a-z_-]{0,20}|mariabackup", rf"-p(?!ort\b|assword\b|rotocol\b)|{_LONG}"),
    _Option("mysqladmin mariadb-admin", r"mysqladmin|mariadb-admin", r"password[ \t]++"),
    _Option(
        "login",
        r"(?:docker|podman|buildah|skopeo|nerdctl|oras|crane auth|cosign|registry|oc|az|acr|cf|argocd) login",
        rf"-p{_THEN}?|{_LONG}",
    ),
    _Option("helm svn", r"helm (?:repo add|pull|push|install|upgrade)|svn [a-z]+", _LONG),
    _Option("twine poetry publish", r"twine upload|(?:poetry|uv) publish", rf"-p{_THEN}|{_LONG}"),
    _Option("redis- valkey- keydb-", r"(?:redis|valkey|keydb)-(?:cli|benchmark)", rf"(?:-a|--pass){_THEN}|(?i:auth) +"),
    _Option("mongo", r"mongo(?:sh|dump|restore|export|import|stat|top|files)?", rf"-p{_THEN}?|{_LONG}"),
    _Option("cqlsh cypher-shell rabbitmqadmin", r"cqlsh|cypher-shell|rabbitmqadmin", rf"-p{_THEN}|{_LONG}"),
    _Option("influx", r"influx", rf"-?-password{_THEN}"),
    _Option("clickhouse", r"clickhouse[- ]client", _LONG),
    _Option("sqlcmd bcp osql isql tsql", r"sqlcmd|bcp|[oit]sql", r"-P[ \t]*+"),
    _Option("mosquitto_ ipmitool", r"mosquitto_[ps]ub|ipmitool", r"-P[ \t]++"),
    _Option("sqlplus sqlldr expdp impdp", r"sqlplus|sqlldr|expdp|impdp", r"\w{1,60}+/", ends="@"),
    _Option("ldap", r"ldap(?:search|add|modify|delete|whoami|compare|modrdn|passwd)", r"-w[ \t]*+"),
    _Option("ldappasswd", r"ldappasswd", r"-[as][ \t]++"),
    _Option("slappasswd", r"slappasswd", r"-s[ \t]++"),
    _Option("curl", r"curl", rf"(?:-[a-zA-Z]{{0,5}}[uU][ \t]*+|--(?:proxy-)?user{_THEN}){_USER}:|--pass{_THEN}"),
    _Option("http xh", r"https?|xh", rf"(?:-a|--auth){_THEN}{_USER}:"),
    _Option("wget", r"wget", rf"--(?:http-|ftp-|proxy-)?password{_THEN}"),
    _Option("lftp", r"lftp", rf"-u[ \t]++{_USER},"),
    _Option("smbclient rpcclient", r"smbclient|rpcclient", rf"(?:-U[ \t]*+|--user=){_USER}%"),
    _Option("openssl", r"openssl [a-z0-9-]+", r"-k[ \t]++"),
    _Option("ssh-keygen", r"ssh-keygen", r"-[NP][ \t]++"),
    _Option("gpg", r"gpg2?", rf"--passphrase{_THEN}"),
    _Option("zip", r"(?:un)?zip", rf"-[a-z]{{0,4}}P[ \t]*+|{_LONG}"),
    _Option("7z rar", r"(?:7z[arz]?|(?:un)?rar) [aeltux]", r"-h?p"),
)

_SPACE = r"(?:[ \t]|\\\r?\n)++"
_WORD = r"""(?:\[masked: \w+\]|"[^"\n]{0,300}+"|'[^'\n]{0,300}+'|[^\s`|;&]){1,300}+(?<![,.:])"""
_ARGUMENT = rf"{_SPACE}(?!-|(?:and|or|then|but|before|after|ssh|pytest|python3?)\s){_WORD}"
# A third word in a row that is no option is prose, or another command.
_BETWEEN = rf"(?:(?:{_ARGUMENT}){{0,2}}+{_SPACE}(?=-){_WORD}){{0,20}}?(?:{_ARGUMENT}){{0,2}}?{_SPACE}"


def clean(value: str | None, name: str, limit: int = LABEL_LIMIT) -> str | None:
    """Text as it will be stored, with secrets masked; None if there is none."""
    if value is None:
        return None
    if len(value) > limit:
        raise MemoError(f"The {name} has {len(value):,} characters, and the limit is {limit:,}. Shorten or split it.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise MemoError(f"The {name} is not valid Unicode. Check the encoding that it came in.") from None
    masked = mask(unix_lines(value).strip("\ufeff\u200b").strip())
    if len(masked) > limit:
        raise MemoError(f"With its secrets masked, the {name} is longer than the limit of {limit:,}. Take them out.")
    return masked or None


def mask(text: str) -> str:
    """Replace each secret with its kind. One mask can lay bare another match, so this goes on until none does."""
    for _ in range(_MAX_PASSES):
        masked = _mask_once(text)
        if masked == text:
            break
        text = masked
    return text


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_VARIABLE.search(variable)) and not _ABOUT_A_SECRET.search(variable)


def secret_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables whose names say that they are secret, and whose values are too long to turn up by chance."""
    secrets = {}
    for name, value in environment.items():
        if is_secret_name(name) and len(value) >= 8 and not _is_placeholder(value) and not _is_path(value):
            secrets[name] = value
    return secrets


def _mask_once(text: str) -> str:
    lower = text.lower()
    for rule in _RULES:
        if not rule.hints or contains_any(lower, rule.hints):
            text = re.sub(rule.pattern, partial(_replacement, rule), text)
    return text


def _replacement(rule: _Rule, match: re.Match[str]) -> str:
    text = match.string
    start, end = _secret_span(match)
    # The words of an earlier mask are neither a name nor a value.
    _, earlier_mask, since_mask = text[max(0, match.start() - 40) : match.start()].rpartition(MASK)
    is_inside_mask = earlier_mask and "]" not in since_mask
    if is_inside_mask or MASK[:-2] in text[start:end]:
        return match[0]
    if rule.confirm and not rule.confirm(match):
        return match[0]
    return f"{text[match.start() : start]}{MASK}{rule.name}]{text[end : match.end()]}"


def _secret_span(match: re.Match[str]) -> tuple[int, int]:
    return match.span("secret" if "secret" in match.re.groupindex else 0)


def _is_random(match: re.Match[str]) -> bool:
    """Whether the value looks generated, unlike a name such as sk-learn-compatible-estimators."""
    start, end = _secret_span(match)
    value = match.string[start:end]
    longest = max(re.split(r"[-_./]", value), key=len)
    return not _is_placeholder(value) and (len(longest) >= 20 or bool(re.search(r"[a-z][A-Z]|\d.*\d", value)))


def _is_placeholder(value: str) -> bool:
    return bool(
        re.match(
            r"\[masked|\$[{(]|\$[A-Za-z_]+[0-9]?$|\$[A-Z_][A-Z_0-9]*$|%[(sA-Z]|[{<…]|\.\.\.|\*+$|(?i:x+$)"
            r"|(?i:(your|my)[-_ ][a-z_ -]+$)"
            r"|(?i:(pass(word|wd)?|secret|token|key|none|null|nil|true|false|str|string|bytes|required|optional)$)"
            r"|[A-Z]+(_[A-Z]+)+$",
            value,
        )
    )


def _is_real(match: re.Match[str]) -> bool:
    return not _is_placeholder(match["secret"])


def _is_login(match: re.Match[str]) -> bool:
    """Whether the value is `user:password` in base 64."""
    try:
        pair = base64.b64decode(match["secret"].rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in pair and pair.isprintable()


def _is_path(value: str) -> bool:
    random = r"(?=[^/._-]*\d)(?=[^/._-]*[A-Z])(?=[^/._-]*[a-z])[A-Za-z0-9]{12}"
    return bool(re.fullmatch(r"(~|\.{0,2})/[\w./-]*|https?://.*", value)) and not re.search(random, value)


def _is_named_password(match: re.Match[str]) -> bool:
    return bool(re.search("pass|pwd", match["name"].lower()))


def _is_quoted_value(match: re.Match[str]) -> bool:
    """Whether a quoted value is a secret, and not a word such as the one in `credentials: 'include'`."""
    value = match["secret"]
    if _is_placeholder(value) or _is_path(value):
        return False
    is_credentials_mode = "cred" in match["name"].lower() and re.fullmatch(r"[a-z-]+", value)
    is_prose = " " in value or len(value) < 6 or is_credentials_mode
    return _is_named_password(match) or not is_prose


def _is_quoted_assignment(match: re.Match[str]) -> bool:
    """The same, but a value in backticks also needs a digit, since it is mostly the name of something."""
    return _is_quoted_value(match) and (match["quote"] != "`" or bool(re.search(r"\d", match["secret"])))


def _is_code(value: str, after: str) -> bool:
    called = re.match(r"[A-Za-z_][\w.]*[(\[]", value) and re.search(r"[)\]]|[(\[,]$", value + after)
    joined = r"(?=.+[._].)[A-Za-z_]++(\.[A-Za-z_]++)*"
    named = rf"{joined}|_[A-Za-z_]+|[a-z]+[A-Za-z]*(Token|Secret|Key|Password)|yes|no|on|off"
    argument = after[:1] in (")", ",") and re.fullmatch(r"[a-z]+", value)
    return bool(called or argument or re.fullmatch(named, value))


def _is_bare_value(match: re.Match[str]) -> bool:
    """Whether an unquoted value is a secret: not code (`token = fetch()`), a path, or prose (`Password: ask me`)."""
    value = match["secret"]
    after = match.string[match.end() : match.end() + 200].partition("\n")[0]
    if _is_placeholder(value) or _is_path(value) or _is_code(value, after) or re.fullmatch(_JARGON, value):
        return False
    if _is_named_password(match):
        ends_line = ":" in match["sign"] and len(value) >= 6 and not after.strip()
        if (match["sign"] == "=" and len(value) >= 3) or ends_line:
            return True
    elif len(value) < 8:
        return False
    mixed = re.search(r"\d|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]|\w[!@#$%^&*+]", value)
    return len(value) >= 6 and bool(mixed or (match["sign"] == "=" and len(value) >= 12))


def _is_card_number(match: re.Match[str]) -> bool:
    digits = re.sub(r"\D", "", match[0])
    issued = re.fullmatch(r"4\d{15}|(5[1-5]|2[2-7]|35|6[025])\d{14}|3[47]\d{13}|3[068]\d{12}|(4|62)\d{17,18}", digits)
    if not issued:
        return False
    luhn_sum = 0
    for place, digit in enumerate(reversed(digits)):
        weighted = int(digit) * (1 + place % 2)
        luhn_sum += weighted // 10 + weighted % 10
    return luhn_sum % 10 == 0


def _is_password_argument(match: re.Match[str]) -> bool:
    """Whether an argument is a password: not a port, a file, a pattern, or prose (`docker login -p is unsafe`)."""
    value = match["secret"]
    if _is_placeholder(value) or _is_path(value) or value.lower() in _PROSE_WORDS:
        return False
    return not re.fullmatch(r"[\d.]+:\d+(:\d+)?(/\w+)?|(\\[sSwWdb]|\.[*+]|[\[(]).*|PASS\w*|PWD?|\W+", value)


def _holds_session(match: re.Match[str]) -> bool:
    """Whether one of the cookies is more than a setting, such as `theme=dark`."""
    for value in re.findall(r"=\"?([^\s;\"]{8,})", match["secret"]):
        if not _is_placeholder(value) and not re.fullmatch(r"[a-z]{1,15}|.*(\.\.\.|…)", value):
            return True
    return False


def _argument(hints: str, before: str, ends: str = "") -> _Rule:
    """A rule for a password as a shell takes it: in quotes, or up to the next space, less a sentence's punctuation."""
    quoted = r"""(?<=')[^'\n]{1,200}+(?=')|(?<=")[^"\n]{1,200}(?<!\\)(?=\\?")"""
    bare = rf"""(?![-<>])(?<!\[masked: )[^\s'"`|;{ends}]{{0,200}}[^\s'"`|;.,:)\\{ends}]"""
    return _Rule(
        "password",
        tuple(hints.split()),
        rf"""{before}(?P<opening>\\?['"])?+(?!\[masked)(?P<secret>(?(opening)(?:{quoted})|{bare}))""",
        _is_password_argument,
    )


def _option_rule(option: _Option) -> _Rule:
    up_to_password = rf"(?<![\w.-])(?:{option.programs})(?:\.exe)?{_BETWEEN}(?:{option.flags})"
    return _argument(option.hints, up_to_password, option.ends)


def _token(name: str, prefixes: str, body: str) -> _Rule:
    """A rule for a token that begins with one of the `prefixes`, which spaces separate."""
    any_prefix = "|".join(re.escape(prefix) for prefix in prefixes.split())
    return _Rule(name, tuple(prefixes.lower().split()), rf"(?<![A-Za-z0-9])(?:{any_prefix}){body}")


_RULES = (
    _Rule(
        "private key",
        ("private key",),
        rf"-----BEGIN {_KEY_EDGE}(?:(?:(?!-----)[\s\S]){{16,}}+-----END {_KEY_EDGE}"
        r"|(?:(?:\s|\\[rn])++(?:[A-Za-z-]++: [^\n]*+|[A-Za-z0-9+/=]{16,}+))++)",
    ),
    _token("private key", "AGE-SECRET-KEY-1", r"[0-9A-Z]{40,}"),
    _Rule("JWT", ("eyj",), r"(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*+(?:\.[\w-]{8,}+){0,2}"),
    _token("AWS key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _token("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", r"[A-Za-z0-9]{20,}"),
    _token("GitHub token", "github_pat_", r"\w{22,}"),
    _token("GitLab token", "glpat- glptt- gldt- glrt- glcbt-", r"[\w-]{20,}(?:\.[\w-]+)*"),
    _token("Slack token", "xoxa- xoxb- xoxc- xoxd- xoxe- xoxp- xoxr- xoxs- xapp-", r"[\w%-]{10,}"),
    _token("Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", r"[A-Za-z0-9]{16,}"),
    _token("Google key", "AIza GOCSPX- ya29.", r"[\w-]{24,}"),
    _token("package registry token", "npm_ hf_ rubygems_ dckr_pat_", r"[A-Za-z0-9]{26,}[\w-]*"),
    _token("package registry token", "pypi-Ag", r"[\w-]{30,}"),
    _token("SendGrid key", "SG.", r"[\w-]{16,64}\.[\w-]{16,}"),
    _token("API key", "dop_v1_ doo_v1_ shpat_ shpss_ shpca_ dapi sbp_ SK key-", r"[0-9a-f]{32,}\b"),
    _token("API key", "gsk_ xai- r8_ pplx- lin_api_ glsa_ ntn_ hvs. hvb. sntrys_ sq0atp- sq0csp-", r"[\w-]{30,}"),
    _token("API key", "ATATT3 PMAK- figd_ tskey- dp.pt. nfp_ pul-", r"(?=[\w=-]{0,40}\d)[\w=-]{30,}"),
    _Rule("API key", ("sk-",), r"(?<![\w-])sk-[\w-]{20,}", _is_random),
    _Rule("Telegram token", (":aa",), r"(?<!\d)\d{8,10}:AA[\w-]{30,}"),
    _Rule(
        "webhook",
        ("hooks",),
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)"
        r"|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})",
    ),
    _Rule("bearer token", ("bearer",), r"(?i:\bbearer)[ \t]+(?P<secret>[\w.~+/-]{7,}[\w~+/-]=*)", _is_random),
    _Rule("token", ("authorization",), r"(?i:authorization\W{1,4}token) +(?P<secret>[\w.~+/=-]{8,})", _is_random),
    _Rule("basic credentials", ("basic",), r"(?i:\bbasic)[ \t]+(?P<secret>[A-Za-z0-9+/]{6,}={0,2})", _is_login),
    _Rule("password", ("://",), r"://[^\s/:@\[]{0,200}:(?P<secret>[^\s/]{1,300})@(?=[\w\[])", _is_real),
    *(_option_rule(option) for option in _PASSWORD_OPTIONS),
    _Rule(
        "password", ("curl",), r"\s(?:-u|--user)[ =]['\"]?(?!\d+:)[\w.@-]{1,100}:(?P<secret>[^\s'\"`]{3,})", _is_real
    ),
    # The options after sshpass's own are those of ssh, where -p is the port.
    _argument("sshpass", r"\b(?:sshpass(?: +-v| +-P +\S{1,50})* +-p *+|SSHPASS=)"),
    _argument("storepass keypass", r"(?<![\w-])-(?:src|dest)?(?:store|key)pass[ \t]++"),
    _argument("pass:", r"(?<![\w-])--?(?:pass(?:in|out|word)?|ks-pass|key-pass)[ =]['\"]?pass:"),
    _argument("requirepass masterauth", r"--(?:requirepass|masterauth)[ \t]++"),
    _argument(
        "htpasswd",
        r"\bhtpasswd(?: +-[a-zA-Z]+){0,3}? +-[a-zA-Z]{0,5}b[a-zA-Z]{0,5}(?: +[^\s`]{1,200}+){1,4}? +"
        r"(?=[^\s`]{1,200}+[ \t]*+(?:$|[\n`>|&]))",
    ),
    _argument("--password-stdin", r"\b(?:echo|printf)(?: -n)? +(?=[^|\n]{1,200}+\|[^|\n]{0,200}--password-stdin)"),
    _argument("identified password", r"\b(?i:(?:identified(?: with \w+)? by|(?:with|encrypted|login) password) )(?=')"),
    _argument(":5432: :6432: :*:", r"(?<![^\s'\"`])[\w.*-]{1,200}+:(?:[56]432|\*):[\w*-]{1,63}+:[\w*.@-]{1,63}+:"),
    _argument(
        "machine default",
        rf"\b(?:(?:machine{_NETRC_GAP}[\w.:-]{{1,200}}+|default){_NETRC_GAP}(?:{_NETRC_LOGIN}){{1,2}}"
        rf"|machine{_NETRC_GAP}[\w-]{{1,63}}+(?:\.[\w-]{{1,63}}+){{1,9}}{_NETRC_GAP})password{_NETRC_GAP}",
    ),
    _Rule("cookie", ("set-cookie",), rf"(?i:set-cookie)['\"]?: ?['\"]?(?P<secret>{_COOKIE})", _holds_session),
    _Rule("cookie", ("cookie",), rf"(?i:(?<!set-)cookies?)['\"\]]{{0,2}} ?[:= ] ?['\"]?{_COOKIES}", _holds_session),
    _Rule("cookie", ("curl",), rf"\s-b ?['\"]?{_COOKIES}", _holds_session),
    # A line of a cookie jar, as curl and wget write it.
    _Rule(
        "cookie", ("true", "false"), r"\s/\S{0,200}+\s(?:TRUE|FALSE)\s\d{1,12}\s\S{1,100}+[\t ](?P<secret>[^\s`]{8,})"
    ),
    _Rule(
        "cookie",
        ("sess", ".sid"),
        r"(?i:sess(?:ion)?_?id|_session|\.sid)=(?P<secret>(?=[\w%.:+/-]{0,40}\d)[\w%.:+/-]{15,}[\w=])",
        _is_random,
    ),
    _Rule("secret", ("</",), rf"<[\w:.-]{{0,40}}?{_NAME}>(?P<secret>[^<>\n]{{1,500}}+)</", _is_quoted_value),
    _Rule("signature", ("sig",), r"[?&](?i:sig|(?:x-amz-|x-goog-)?signature)=(?P<secret>[\w%+/=-]{20,})"),
    _Rule(
        "secret",
        _NAME_HINTS,
        rf"{_NAME}\\?['\"]?(?:\]|\*\*|: ?(?i:str|string|bytes))?[ \t]{{0,20}}(?:=>|:=|[:=](?:\*\*)?|(?<= )is)"
        r"[ \t]{0,20}[br]?\\?(?P<quote>['\"`])"
        r"(?P<secret>(?:(?!\\?(?P=quote))[^\n]){1,500}+)\\?(?P=quote)",
        _is_quoted_assignment,
    ),
    _Rule(
        "secret",
        _NAME_HINTS,
        rf"{_NAME}(?:['\"]|\*\*)?(?P<sign>[ \t]{{0,20}}(?::=|=(?![=>])|:(?!:)(?:\*\*)?+)[ \t]{{0,20}}| is )"
        r"(?P<secret>(?:[^\s'\"`,;]|[,;](?=[A-Za-z]{0,20}\d\w{0,40}+(?![=:]))){0,499}[^\s'\"`,;.)\]}])",
        _is_bare_value,
    ),
    _Rule(
        "secret",
        ("--",),
        r"--(?P<name>password|token|secret|api-key)(?P<sign> )(?P<secret>[^\s'\"`-][^\s'\"`]{0,500})",
        _is_bare_value,
    ),
    _Rule(
        "card number",
        (),
        r"(?<![\w./-])[2-6]\d{3}(?:\d{10,15}|(?P<gap>[ -])(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5}))"
        r"(?![\w/]|[.-]\w)",
        _is_card_number,
    ),
)
