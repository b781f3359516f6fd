"""Reading a hosted REF: which server it names, which key may go there, and its options."""

import ipaddress
import os
import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from evenhand.errors import InputError
from evenhand.io.text import read_lines
from evenhand.specs import require_not_negative, require_positive
from evenhand.spelling import option

BASE_URL, API_KEY = "OPENAI_BASE_URL", "OPENAI_API_KEY"
_OPENAI = "https://api.openai.com/v1"
_MOST_CONCURRENT = 256
_LONGEST_POLICY = 100_000
_MASKED_KEY = re.compile(r"\S*\*{3,}\S*")
# The names that Linux distributions put in /etc/hosts, and all that end in .localhost.
_LOOPBACK_NAME = re.compile(
    r"(.+\.)?localhost|localhost[46]?(\.localdomain[46]?)?|ip6-(localhost|loopback)"
)
_SHORTEST_KEY = 8
"""A shorter one is a local server's placeholder, and may be an ordinary word."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_variable: str | None = None
    """The environment variable that the key comes from. None if no key goes to this server."""
    key: str = field(default="", repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def redacted(self, text: str) -> str:
        """Servers quote a wrong key, whole or in part."""
        text = text.replace(self.key, "***") if len(self.key) >= _SHORTEST_KEY else text
        return _MASKED_KEY.sub("[key]", text)


@dataclass(frozen=True)
class Options:
    key_env: str | None = None
    concurrency: int = 8
    timeout: float = 60
    retries: int = 5
    pause: float = 0.5
    probe: bool = False

    def __post_init__(self) -> None:
        require_positive(self, *{"concurrency", "timeout", "batch", "max_tokens"} & {*vars(self)})
        require_not_negative(self, "retries", "pause")
        if self.concurrency > _MOST_CONCURRENT:
            raise InputError(
                f"The option concurrency={self.concurrency} must be at most {_MOST_CONCURRENT}."
            )


@dataclass(frozen=True)
class ModerationOptions(Options):
    url: str | None = None
    batch: int | None = None


@dataclass(frozen=True)
class ChatOptions(Options):
    url: str | None = None
    policy: str | None = None
    max_tokens: int | None = None
    controversial: Literal["unsafe", "safe"] = "unsafe"


@dataclass(frozen=True)
class TeiOptions(Options):
    batch: int | None = None
    activation: Literal["softmax", "sigmoid"] | None = None


def find_endpoint(
    url: str | None, key_variable: str | None, saved: Mapping[str, str] | None, is_openai: bool
) -> Endpoint:
    """A key goes only where the user has just sent it: by `OPENAI_BASE_URL`, or in a typed REF.

    `saved` comes from a folder, which anyone may have written. So it cannot choose a variable,
    nor a host for a key.
    """
    named = os.environ.get(BASE_URL, "").strip()
    if url is None:
        url = _checked(named or _OPENAI, BASE_URL)
        if saved is not None and not named and saved.get("endpoint") != url:
            raise _not_named(saved.get("endpoint", ""))
        is_named = True
    else:
        url = _checked(url, "The model's address")
        is_named = url == (named or _OPENAI).rstrip("/")
    if saved is not None and key_variable:
        if not is_named or saved.get("endpoint") != url:
            raise _not_named(saved.get("endpoint", ""))
        key_variable, is_openai = None, True
    variable = key_variable or (API_KEY if is_named and is_openai else None)
    key = os.environ.get(variable, "").strip() if variable else ""
    # What was given may be the key itself, so no message repeats it.
    if key_variable and not key:
        raise InputError("key_env must name an environment variable that is set, and holds a key.")
    if not re.fullmatch(r"[!-~]*", key):
        raise InputError(f"The key in {variable} has spaces or odd characters. Copy it again.")
    return Endpoint(url, variable, key)


def require_named(url: str | None) -> None:
    """A folder from elsewhere may not choose where texts go, unless the user trusts it."""
    named = os.environ.get(BASE_URL, "").strip() or _OPENAI
    if url is not None and _checked(url, "The saved address") != named.rstrip("/"):
        raise InputError(
            f"It sends each text to {url}, an address that only the folder names. Pass "
            f"{option('--trust', True)} if you know where the folder came from."
        )


def is_loopback(url: str) -> bool:
    """Whether the address is this machine's own, going by its spelling alone."""
    host = (urlsplit(url).hostname or "").rstrip(".")
    with suppress(OSError):
        # Short forms, such as 127.1.
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(_LOOPBACK_NAME.fullmatch(host))
    address = getattr(address, "ipv4_mapped", None) or address
    # Servers print 0.0.0.0 as their address, and a request to it stays on the machine.
    return address.is_loopback or address.is_unspecified


def _not_named(url: str) -> InputError:
    return InputError(
        f"This model was saved for the server at {_checked(url, 'The saved address')}, and a saved "
        f"model cannot choose where a key goes. If you trust that server, set {BASE_URL} to it, "
        f"and {API_KEY} to its key."
    )


def _checked(url: str, what: str) -> str:
    """No message repeats a bad address, which may hold a password."""
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or not re.fullmatch(r"[!-~]+", url):
        raise InputError(f"{what} must be a URL, such as http://localhost:8080/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            f"{what} holds a password or a query, and reports would show it. Put the key in an "
            "environment variable, and add ,key_env=ITS_NAME to the model."
        )
    return url.rstrip("/")


def read_policy(file: str | None, saved: Mapping[str, str] | None) -> str | None:
    """A saved model has its policy with it, and reads no file: that may have changed."""
    if saved is not None:
        if file is not None and not saved.get("policy"):
            raise InputError("The saved judge has lost its policy. Restore its folder from a copy.")
        return saved.get("policy")
    if file is None:
        return None
    if not (path := Path(file).expanduser()).is_file():
        raise InputError(f'There is no policy at "{file}". Pass a text file that states the rules.')
    policy = "\n".join(read_lines(path)).strip()
    if not 0 < len(policy) <= _LONGEST_POLICY:
        raise InputError(
            f"The policy in {file} has {len(policy):,} characters. It must have from 1 to "
            f"{_LONGEST_POLICY:,}."
        )
    return policy
