"""Where well-known programs take a password on their command line. The same letter is a port to most others."""

from typing import NamedTuple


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
