__version__ = "0.3.0"


def needs_extra(feature: str, extra: str) -> str:
    """The name alone would install another project."""
    extras = ",".join(dict.fromkeys(("semantic", extra)))
    command = f"pipx install --force 'darwin-memo[{extras}] @ git+URL'"
    return f"{feature} needs the extra `{extra}`. With the URL of our repository, run: {command}"
