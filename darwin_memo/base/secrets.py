"""Masks credentials in text. Each rule runs in linear time, and is compiled only when its hint occurs."""

import base64
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import unix_lines

# JOINED password_options:
# Where well-known programs take a password on their command line. The same letter is a port to most others.


class Option(NamedTuple):
    """`programs` and `flags` are patterns. `hints` are words in lower case, one of which every such command has.

    A character of `ends` ends the password.
    """

    hints: str
    programs: str
    flags: str
    ends: str = ""


_THEN = r"(?:[ \t]++|=)"
_USER = r"['\"]?+(?!\d+:\d+\b)[\w.@\\+$-]{0,100}+"
_LONG = rf"--password{_THEN}"

OPTIONS = (
    # With a space after -p, MySQL asks for the password, and the next word is the database.
    Option("mysql maria", r"(?:mysql|mariadb)[a-z_-]{0,20}|mariabackup", rf"-p(?!ort\b|assword\b|rotocol\b)|{_LONG}"),
    Option("mysqladmin mariadb-admin", r"mysqladmin|mariadb-admin", r"password[ \t]++"),
    Option(
        "login",
        r"(?:docker|podman|buildah|skopeo|nerdctl|oras|crane auth|cosign|registry|oc|az|acr|cf|argocd) login",
        rf"-p{_THEN}?|{_LONG}",
    ),
    Option("helm svn", r"helm (?:repo add|pull|push|install|upgrade)|svn [a-z]+", _LONG),
    Option("twine poetry publish", r"twine upload|(?:poetry|uv) publish", rf"-p{_THEN}|{_LONG}"),
    Option("redis- valkey- keydb-", r"(?:redis|valkey|keydb)-(?:cli|benchmark)", rf"(?:-a|--pass){_THEN}|(?i:auth) +"),
    Option("mongo", r"mongo(?:sh|dump|restore|export|import|stat|top|files)?", rf"-p{_THEN}?|{_LONG}"),
    Option("cqlsh cypher-shell rabbitmqadmin", r"cqlsh|cypher-shell|rabbitmqadmin", rf"-p{_THEN}|{_LONG}"),
    Option("influx", r"influx", rf"-?-password{_THEN}"),
    Option("clickhouse", r"clickhouse[- ]client", _LONG),
    Option("sqlcmd bcp osql isql tsql", r"sqlcmd|bcp|[oit]sql", r"-P[ \t]*+"),
    Option("mosquitto_ ipmitool", r"mosquitto_[ps]ub|ipmitool", r"-P[ \t]++"),
    Option("sqlplus sqlldr expdp impdp", r"sqlplus|sqlldr|expdp|impdp", r"\w{1,60}+/", ends="@"),
    Option("ldap", r"ldap(?:search|add|modify|delete|whoami|compare|modrdn|passwd)", r"-w[ \t]*+"),
    Option("ldappasswd", r"ldappasswd", r"-[as][ \t]++"),
    Option("slappasswd", r"slappasswd", r"-s[ \t]++"),
    Option("curl", r"curl", rf"(?:-[a-zA-Z]{{0,5}}[uU][ \t]*+|--(?:proxy-)?user{_THEN}){_USER}:|--pass{_THEN}"),
    Option("http xh", r"https?|xh", rf"(?:-a|--auth){_THEN}{_USER}:"),
    Option("wget", r"wget", rf"--(?:http-|ftp-|proxy-)?password{_THEN}"),
    Option("lftp", r"lftp", rf"-u[ \t]++{_USER},"),
    Option("smbclient rpcclient", r"smbclient|rpcclient", rf"(?:-U[ \t]*+|--user=){_USER}%"),
    Option("openssl", r"openssl [a-z0-9-]+", r"-k[ \t]++"),
    Option("ssh-keygen", r"ssh-keygen", r"-[NP][ \t]++"),
    Option("gpg", r"gpg2?", rf"--passphrase{_THEN}"),
    Option("zip", r"(?:un)?zip", rf"-[a-z]{{0,4}}P[ \t]*+|{_LONG}"),
    Option("7z rar", r"(?:7z[arz]?|(?:un)?rar) [aeltux]", r"-h?p"),
)

_SPACE = r"(?:[ \t]|\\\r?\n)++"
_WORD = r"""(?:\[masked: \w+\]|"[^"\n]{0,300}+"|'[^'\n]{0,300}+'|[^\s`|;&]){1,300}+(?<![,.:])"""
_ARGUMENT = rf"{_SPACE}(?!-|(?:and|or|then|but|before|after|ssh|pytest|python3?)\s){_WORD}"
# A third word in a row that is no option is prose, or another command.
_BETWEEN = rf"(?:(?:{_ARGUMENT}){{0,2}}+{_SPACE}(?=-){_WORD}){{0,20}}?(?:{_ARGUMENT}){{0,2}}?{_SPACE}"


def lead_in(option: Option) -> str:
    """A pattern for the command, from its program up to the password."""
    return rf"(?<![\w.-])(?:{option.programs})(?:\.exe)?{_BETWEEN}(?:{option.flags})"


# JOINED secrets:
# Masks credentials in text. Each rule runs in linear time, and is compiled only when its hint occurs.

MASK = "[masked: "
_PASSES = 20
_SECRET_VARIABLE = re.compile(
    r"SECRET|TOKEN(?!IZ)|PASS(WORD|WD|PHRASE)|CREDENTIAL|(API|ACCESS|PRIVATE)KEY"
    r"|(^|_)(KEYS?|PASS|PW|PAT|AUTH|DSN|SALT|COOKIE|WEBHOOK|JWT|BEARER)(_|\d*$)|_PWD$|CONNECTION_?STRING",
    re.IGNORECASE,
)
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|BACKEND|MODE|METHOD)$|^GIT_CONFIG_KEY_", re.IGNORECASE
)


def _always(match: re.Match[str]) -> bool:
    return True


class _Rule(NamedTuple):
    """The group `secret` is masked, or else the whole match. `hints` are in lower case; with none, it always runs."""

    name: str
    hints: tuple[str, ...]
    pattern: str
    holds: Callable[[re.Match[str]], bool] = _always


def _secret(match: re.Match[str]) -> str:
    return match["secret"] if "secret" in match.re.groupindex else match[0]


def _is_random(match: re.Match[str]) -> bool:
    """Rules out names such as sk-learn-compatible-estimators."""
    value = _secret(match)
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


def _is_basic(match: re.Match[str]) -> bool:
    try:
        pair = base64.b64decode(match["secret"].rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in pair and pair.isprintable()


def _is_path(value: str) -> bool:
    random = r"(?=[^/._-]*\d)(?=[^/._-]*[A-Z])(?=[^/._-]*[a-z])[A-Za-z0-9]{12}"
    return bool(re.fullmatch(r"(~|\.{0,2})/[\w./-]*|https?://.*", value)) and not re.search(random, value)


def _is_password(match: re.Match[str]) -> bool:
    return bool(re.search("pass|pwd", match["name"].lower()))


def _is_quoted_value(match: re.Match[str]) -> bool:
    """Not a word such as the one in `credentials: 'include'`."""
    value = match["secret"]
    wordy = " " in value or len(value) < 6 or ("cred" in match["name"].lower() and re.fullmatch(r"[a-z-]+", value))
    return not _is_placeholder(value) and not _is_path(value) and (_is_password(match) or not wordy)


def _is_code(value: str, after: str) -> bool:
    called = re.match(r"[A-Za-z_][\w.]*[(\[]", value) and re.search(r"[)\]]|[(\[,]$", value + after)
    joined = r"(?=.+[._].)[A-Za-z_]++(\.[A-Za-z_]++)*"
    named = rf"{joined}|_[A-Za-z_]+|[a-z]+[A-Za-z]*(Token|Secret|Key|Password)|yes|no|on|off"
    argument = after[:1] in (")", ",") and re.fullmatch(r"[a-z]+", value)
    return bool(called or argument or re.fullmatch(named, value))


def _is_bare_value(match: re.Match[str]) -> bool:
    """Not code (`token = fetch()`), a path, or prose (`Password: ask the owner`, `the token is base64-encoded`)."""
    value, after = match["secret"], match.string[match.end() : match.end() + 200].partition("\n")[0]
    if _is_placeholder(value) or _is_path(value) or _is_code(value, after) or re.fullmatch(_TERMS, value):
        return False
    if _is_password(match):
        ends_line = ":" in match["sign"] and len(value) >= 6 and not after.strip()
        if (match["sign"] == "=" and len(value) >= 3) or ends_line:
            return True
    elif len(value) < 8:
        return False
    mixed = re.search(r"\d|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]|\w[!@#$%^&*+]", value)
    return len(value) >= 6 and bool(mixed or (match["sign"] == "=" and len(value) >= 12))


def _is_card(match: re.Match[str]) -> bool:
    digits = re.sub(r"\D", "", match[0])
    issued = re.fullmatch(r"4\d{15}|(5[1-5]|2[2-7]|35|6[025])\d{14}|3[47]\d{13}|3[068]\d{12}|(4|62)\d{17,18}", digits)
    doubled = (sum(divmod(int(digit) * (1 + place % 2), 10)) for place, digit in enumerate(reversed(digits)))
    return bool(issued) and sum(doubled) % 10 == 0


def _is_argument(match: re.Match[str]) -> bool:
    """Not a port, a file, a pattern, or the next word of a sentence (`docker login -p is unsafe`)."""
    value = match["secret"]
    if _is_placeholder(value) or _is_path(value) or value.lower() in _PROSE:
        return False
    return not re.fullmatch(r"[\d.]+:\d+(:\d+)?(/\w+)?|(\\[sSwWdb]|\.[*+]|[\[(]).*|PASS\w*|PWD?|\W+", value)


def _holds_session(match: re.Match[str]) -> bool:
    """Whether one of the cookies is more than a setting, such as `theme=dark`."""
    for value in re.findall(r"=\"?([^\s;\"]{8,})", match["secret"]):
        if not _is_placeholder(value) and not re.fullmatch(r"[a-z]{1,15}|.*(\.\.\.|…)", value):
            return True
    return False


def _argument(hints: str, before: str, ends: str = "") -> _Rule:
    """A password as a shell takes it: in quotes, or up to the next space, less the punctuation of a sentence."""
    quoted = r"""(?<=')[^'\n]{1,200}+(?=')|(?<=")[^"\n]{1,200}(?<!\\)(?=\\?")"""
    bare = rf"""(?![-<>])(?<!\[masked: )[^\s'"`|;{ends}]{{0,200}}[^\s'"`|;.,:)\\{ends}]"""
    return _Rule(
        "password",
        tuple(hints.split()),
        rf"""{before}(?P<opening>\\?['"])?+(?!\[masked)(?P<secret>(?(opening)(?:{quoted})|{bare}))""",
        _is_argument,
    )


def _token(name: str, prefixes: str, body: str) -> _Rule:
    starts = prefixes.split()
    pattern = rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, starts))}){body}"
    return _Rule(name, tuple(map(str.lower, starts)), pattern)


_KEY_EDGE = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_NAMES = ("pass", "pwd", "secret", "token", "key", "credential", "_auth")
_NAME = (
    r"(?P<name>(?i:(?<!by)pass(?:word|wd|phrase)|_pass|(?<![A-Za-z$])pwd|secret|token|credentials?|_auth"
    r"|(?:api|access|secret|private|account|signing|encryption|license|master)[-_ ]?key(?:_base)?))"
    r"(?i:_(?:prod|production|staging|dev|test|live|local|old|new|admin|root|value)|_?\d{1,2})?"
)
_TERMS = r"(?i:(base\d\d|argon2|sha-?\d+|md5|utf-?\d+|aes-?\d+|[rhe]s\d{3}|pbkdf2|oauth2|ed25519|uuid\d|\d+-)[a-z-]*)"
_PROSE = frozenset(
    """a an and are argument as at because but by can does flag followed for from here if in instead is it must not on
    only option or parameter plus prompts puts should since so switch takes that the then to unless was when which
    will with without would""".split()
)
_NETRC_GAP = r"(?:\s|\\n){1,20}+"
_NETRC_LOGIN = rf"(?:login|user|account){_NETRC_GAP}[^\s\\]{{1,200}}+{_NETRC_GAP}"
_COOKIE = r"""[\w.$%-]{1,100}+=(?:"[^\s;"]{1,4000}+"|[^\s;'"`\\]{0,4000}+)"""
_COOKIES = rf"(?P<secret>{_COOKIE}(?:; ?{_COOKIE}){{0,50}})"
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
    _Rule("basic credentials", ("basic",), r"(?i:\bbasic)[ \t]+(?P<secret>[A-Za-z0-9+/]{6,}={0,2})", _is_basic),
    _Rule("password", ("://",), r"://[^\s/:@\[]{0,200}:(?P<secret>[^\s/]{1,300})@(?=[\w\[])", _is_real),
    *(_argument(option.hints, lead_in(option), option.ends) for option in OPTIONS),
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
        _NAMES,
        rf"{_NAME}\\?['\"]?(?:\]|\*\*|: ?(?i:str|string|bytes))?[ \t]{{0,20}}(?:=>|:=|[:=](?:\*\*)?|(?<= )is)"
        r"[ \t]{0,20}[br]?\\?(?P<quote>['\"`])"
        r"(?P<secret>(?:(?!\\?(?P=quote))[^\n]){1,500}+)\\?(?P=quote)",
        lambda match: _is_quoted_value(match) and (match["quote"] != "`" or bool(re.search(r"\d", match["secret"]))),
    ),
    _Rule(
        "secret",
        _NAMES,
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
        _is_card,
    ),
)


def mask(text: str) -> str:
    """Masking twice changes nothing more: one mask can lay bare another match, so it goes on until none does."""
    for _ in range(_PASSES):
        text, before = _pass(text), text
        if text == before:
            break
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


def _pass(text: str) -> str:
    lower = text.lower()
    for rule in _RULES:
        if not rule.hints or any(map(lower.__contains__, rule.hints)):
            text = re.sub(rule.pattern, partial(_masked, rule), text)
    return text


def _masked(rule: _Rule, match: re.Match[str]) -> str:
    start, end = match.span("secret" if "secret" in match.re.groupindex else 0)
    # The words of an earlier mask are neither a name nor a value.
    before = match.string[max(0, match.start() - 40) : match.start()].rpartition(MASK)
    if (before[1] and "]" not in before[2]) or MASK[:-2] in match.string[start:end] or not rule.holds(match):
        return match[0]
    return f"{match.string[match.start() : start]}{MASK}{rule.name}]{match.string[end : match.end()]}"


# JOINED user_text:
# Text from a person or an agent, made fit to be stored.

TEXT_LIMIT = 8_000
LABEL_LIMIT = 1_000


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
