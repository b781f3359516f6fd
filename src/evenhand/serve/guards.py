"""Who may use the model: holders of the token, and no page of another site."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

# Any page may post these without the browser asking the server first. So may it post a form's
# own type, but that is what `curl -d` sends, and a browser names the page's origin with it.
_UNASKED_TYPES = ("text/plain", "multipart/form-data")


def token_only(token: str) -> Callable[[Credentials], None]:
    def check(given: Credentials) -> None:
        # Starlette reads headers as Latin-1, so this gives back the bytes that were sent.
        if not given or not hmac.compare_digest(
            given.credentials.encode("latin-1"), token.encode()
        ):
            advice = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    return check


def same_site_only(has_token: bool) -> Callable[[Request], Awaitable[None]]:
    """A page that the user happens to have open must not spend a hosted model's calls."""

    async def check(request: Request) -> None:
        if _is_from_another_site(request):
            raise HTTPException(403, "A page of another site may not call this server.")
        if not has_token and _may_be_rebound(request):
            advice = "Open the page as localhost or over https, or set EVENHAND_TOKEN."
            raise HTTPException(403, f"Any site could point its name at this machine. {advice}")
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if kind in _UNASKED_TYPES:
            raise HTTPException(415, f"The body is {kind}. Send Content-Type: application/json.")

    return check


def _is_from_another_site(request: Request) -> bool:
    """Browsers set these headers themselves, and other clients send neither."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    own = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" in headers and headers["origin"].partition("://")[2] not in own


def _may_be_rebound(request: Request) -> bool:
    """A site whose name comes to resolve to this machine is, to a browser, this server's own."""
    listening_on, _ = request.scope.get("server") or ("", None)
    try:
        origin = urlsplit(request.headers.get("origin", ""))
    except ValueError:
        return True
    host = origin.hostname or ""
    is_named = not (_address(host) or host.rpartition(".")[2] == "localhost")
    own = _address(listening_on)
    # This server has no TLS, so an https page came through a proxy that the user put in front.
    return origin.scheme == "http" and is_named and own is not None and own.is_loopback


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
