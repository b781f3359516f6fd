"""Requests to one server: its key, the retries, and what each kind of failure means."""

import json
import random
import re
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from evenhand._version import __version__
from evenhand.classifiers.calls import CallLimit
from evenhand.classifiers.hosted.reference import Endpoint, Options, is_loopback
from evenhand.errors import InputError, counted, first_line, shorten

_LONGEST_PAUSE = 16
_LONGEST_WAIT = 300
"""Seconds. A server that asks for more has a daily or an hourly limit, which is a quota."""
_MOST_BYTES = 50 * 2**20
# Gemini also says "exceeded your current quota" of a limit that passes within the minute.
_NO_CREDIT = re.compile(
    r"(insufficient|not enough|out of)[ _](quota|credit|balance|funds)|credit balance"
    r"|billing_hard_limit|budget has been exceeded",
    re.IGNORECASE,
)
_DAILY_QUOTA = re.compile(r'"quotaId":\s*"\w*PerDay')
_RETRY_DELAY = re.compile(r'(?:"retryDelay":\s*"|[Pp]lease retry in )(\d+(?:\.\d+)?)s')
_FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")
# A 429 for one request that is larger than a minute's allowance never clears.
_TOO_LARGE = re.compile(r"request too large", re.IGNORECASE)
RESUMES = "The answers so far are cached, so the same command resumes."


class RejectedError(InputError):
    """The server will not take this request. The fault may be a text's, or every request's."""


class FailedError(InputError):
    """The server is there, but gave no usable reply, however often it was asked."""


@dataclass(frozen=True)
class _Setback:
    """A failure that may pass."""

    cause: str
    error: type[InputError] = FailedError
    is_throttle: bool = False
    wait: float | None = None


class Client:
    """Threads share one, so that they all wait when the server asks any of them to."""

    def __init__(self, endpoint: Endpoint, options: Options, limit: CallLimit) -> None:
        self.endpoint, self.options, self.limit = endpoint, options, limit
        self.calls = self.successes = 0
        self.stopping = threading.Event()
        """Set it to end the waiting and the retries."""
        self._lock, self._quiet_until = threading.Lock(), 0.0
        headers = {"User-Agent": f"evenhand/{__version__}"}
        headers |= {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
        self._http = _connections(endpoint, headers, options.timeout)
        weakref.finalize(self, self._http.close)

    def send(self, path: str, body: object = None, retries: int | None = None) -> Any:
        """The reply's JSON. Without a body, the request is a GET."""
        retries = self.options.retries if retries is None else retries
        failures = throttles = 0
        while True:
            successes = self.successes
            if not isinstance(reply := self._attempt(path, body), _Setback):
                return reply
            if reply.is_throttle:
                throttles += 1
            else:
                failures += 1
            if failures > retries or throttles > 2 * retries:
                tries = counted(failures + throttles, "attempt")
                raise reply.error(f"{self.endpoint.host} {reply.cause}, after {tries}. {RESUMES}")
            self._pause(reply, max(failures, throttles))
            # While other requests get through, this one is only waiting its turn.
            throttles = throttles if successes == self.successes else 0

    def _pause(self, setback: _Setback, attempts: int) -> None:
        backoff = min(self.options.pause * 2 ** (attempts - 1), _LONGEST_PAUSE)
        backoff *= random.uniform(0.75, 1)
        if setback.wait is not None and setback.wait > _LONGEST_WAIT:
            raise InputError(
                f"{self.endpoint.host} {setback.cause}, and asks for a wait of "
                f"{setback.wait / 60:,.0f} minutes. {RESUMES}"
            )
        if setback.wait is None and not setback.is_throttle:
            self.stopping.wait(backoff)
            return
        with self._lock:
            until = time.monotonic() + (backoff if setback.wait is None else setback.wait)
            self._quiet_until = max(self._quiet_until, until)
        self._keep_quiet()

    def _keep_quiet(self) -> None:
        while (left := self._quiet_until - time.monotonic()) > 0 and not self.stopping.wait(left):
            pass

    def _attempt(self, path: str, body: object) -> Any:
        self._keep_quiet()
        if self.stopping.is_set():
            raise InputError(f"The requests to {self.endpoint.host} were stopped. {RESUMES}")
        self.limit.spend()
        with self._lock:
            self.calls += 1
        try:
            response, content = self._exchange(self.endpoint.url + path, body)
        except Exception as error:
            if (setback := self._without_reply(error)) is None:
                raise
            return setback
        if not response.is_success:
            return self._setback(response.status_code, response, content, body)
        try:
            reply = json.loads(content)
        except (ValueError, RecursionError):
            return _Setback("sent a reply that is not whole JSON")
        if inner := _error_in(reply, asks_for_results=body is not None):
            return self._setback(_status_of(inner), response, json.dumps(inner).encode(), body)
        with self._lock:
            self.successes += 1
        return reply

    def _without_reply(self, error: Exception) -> _Setback | None:
        cause = self.endpoint.redacted(first_line(error))
        if isinstance(error, httpx2.InvalidURL):
            raise InputError(f"The address {self.endpoint.url} cannot be used ({cause}).")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return _Setback(f"cannot be reached ({cause})", InputError)
        # The library lets the errors of its SOCKS package through.
        if isinstance(error, httpx2.ProxyError) or type(error).__module__.startswith("socksio"):
            return _Setback(f"cannot be reached through the proxy ({cause})", InputError)
        if isinstance(error, httpx2.TimeoutException):
            return _Setback(f"did not reply within timeout={self.options.timeout:g} seconds")
        is_broken = isinstance(error, httpx2.RequestError)
        return _Setback(f"broke off its reply ({cause})") if is_broken else None

    def _exchange(self, url: str, body: object) -> tuple[httpx2.Response, bytes]:
        """The library times each read, so a reply that trickles in would never time out."""
        deadline, content = time.monotonic() + self.options.timeout, bytearray()
        with self._http.stream("GET" if body is None else "POST", url, json=body) as response:
            for piece in response.iter_bytes():
                content += piece
                if time.monotonic() > deadline or len(content) > _MOST_BYTES:
                    raise httpx2.ReadTimeout("The reply does not end.")
        return response, bytes(content)

    def _setback(
        self, status: int, response: httpx2.Response, raw: bytes, body: object
    ) -> _Setback:
        """Raises for a failure that asking again cannot mend."""
        host, content = self.endpoint.host, raw.decode(errors="replace")
        said = f"{status}: {shorten(self.endpoint.redacted(_message_in(content)), 400)}"
        said = said.rstrip(": .")
        # An error may quote the text, and a text may be about money.
        lack = _NO_CREDIT.search(content)
        if status == 402 or (lack and lack[0].lower() not in json.dumps(body).lower()):
            raise InputError(f"The quota at {host} is used up ({said}). Add credit. {RESUMES}")
        if status == 429 and _DAILY_QUOTA.search(content):
            raise InputError(f"The day's quota at {host} is used up ({said}). {RESUMES}")
        if status in (400, 413, 422, 451) or (status == 429 and _TOO_LARGE.search(content)):
            raise RejectedError(f"{host} rejected the request ({said}).")
        if status in (401, 403):
            # A gateway's own moderation, or its firewall, gives 403 for one text.
            kind = RejectedError if status == 403 else InputError
            raise kind(f"{host} refused access ({said}). {self._advice_on_key()}")
        wait = _retry_after(response.headers, content)
        if status == 429:
            return _Setback(f"limits the rate of requests ({said})", InputError, True, wait)
        if status in (200, 408, 409, 424) or status >= 500:
            return _Setback(f"failed ({said})", wait=wait)
        raise InputError(
            f"{response.url} cannot be used ({said}). Check the model's name and the address, "
            "which for an OpenAI-compatible server mostly ends in /v1. No redirect is followed."
        )

    def _advice_on_key(self) -> str:
        variable = self.endpoint.key_variable
        if variable is None:
            return "No key was sent. Put it in an environment variable, and add ,key_env=ITS_NAME."
        return f"Check the key in {variable}." if self.endpoint.key else f"Set {variable}."


def _connections(endpoint: Endpoint, headers: dict[str, str], timeout: float) -> httpx2.Client:
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    try:
        return httpx2.Client(
            headers=headers,
            timeout=timeout,
            limits=limits,
            # A redirect would take the texts to a host that the user did not name.
            follow_redirects=False,
            # Given a transport, the library passes over the proxies in the environment.
            transport=httpx2.HTTPTransport(limits=limits) if is_loopback(endpoint.url) else None,
        )
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        # The library's message may quote the proxy's password.
        needs = "SOCKS needs a package: pip install socksio"
        wanted = "Its address must start with http://, https://, socks5:// or socks5h://"
        raise InputError(
            "The proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used. "
            f"{needs if isinstance(error, ImportError) else wanted}. Or unset the variable."
        ) from None


def field_of(reply: Any, *path: str | int) -> Any:
    """None where any step is missing."""
    for key in path:
        try:
            reply = reply[key]
        except (LookupError, TypeError):
            return None
    return reply


def _error_in(reply: Any, asks_for_results: bool) -> Any:
    """A gateway that has already sent its 200 reports a failure in the body."""
    choice = field_of(reply, "choices", 0)
    for place in (reply, field_of(reply, 0), choice):
        if field_of(place, "error"):
            return {"error": place["error"]}
    if (finish := field_of(choice, "finish_reason")) in _FAILED_FINISHES:
        return {"error": f"the reply ended with finish_reason {finish}"}
    # Each vendor has a shape of its own for an error, so it is known by the lack of a result.
    has_none = field_of(reply, "choices") is None and field_of(reply, "results") is None
    return reply if asks_for_results and isinstance(reply, dict) and has_none else None


def _status_of(error: Any) -> int:
    """The status that such a failure names. One that names none keeps its 200, and may pass."""
    places = (("error", "code"), ("error", "status"), ("code",))
    codes = (str(field_of(error, *place)) for place in places)
    return next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), 200)


def _message_in(content: str) -> str:
    """OpenAI's is under error.message, TEI's under error, Mistral's message, FastAPI's detail."""
    found: Any = content
    with suppress(ValueError, RecursionError):
        found = json.loads(content)
    # Gemini puts its error in a list, and OpenRouter passes on the provider's own as `raw`.
    found = found[0] if field_of(found, 0, "error") else found
    code, raw = None, field_of(found, "error", "metadata", "raw")
    while isinstance(found, dict):
        code = found.get("code")
        found = found.get("error") or found.get("message") or found.get("detail") or content
    parts = (found, raw, f"[{code}]" if isinstance(code, str) else None)
    return " ".join(" ".join(map(str, filter(None, parts))).split())


def _retry_after(headers: httpx2.Headers, content: str) -> float | None:
    """In seconds, from a header's milliseconds, seconds or date, or from Google's kind of body."""
    for name, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d*)?", value := headers.get(name, "")):
            return float(value) / scale
    if delay := _RETRY_DELAY.search(content):
        return float(delay[1])
    try:
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
