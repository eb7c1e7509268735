"""Who may use the server: whoever has its key or, if it has none, the programs on this machine."""

from hmac import compare_digest
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.requests import Request

from hf_mlmt.errors import UserError

KEY_VARIABLE = "MLMT_API_KEY"
SHORTEST_PUBLIC_KEY = 16
# A web page cannot pose as a browser's extension, which the user has installed.
_EXTENSION_SCHEMES = ("chrome-extension://", "moz-extension://", "safari-web-extension://")


def is_loopback(host: str) -> bool:
    """Return whether a host is this machine. No name is looked up, since its owner can point it anywhere."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(host: str, key: str | None) -> None:
    """Refuse to listen where other machines could use the model without a key, or could guess the key."""
    if not is_loopback(host) and len(key or "") < SHORTEST_PUBLIC_KEY:
        raise UserError(
            f"Other machines may reach --host '{host}', so it needs an API key of at least {SHORTEST_PUBLIC_KEY} "
            f"characters. Put one in the variable {KEY_VARIABLE}, or name its file in --api-key-file."
        )


def check_key(given: str, key: str | None) -> None:
    """Refuse a request with a wrong key. The time that this takes says nothing of the right one."""
    if key and not compare_digest(given.encode(), key.encode(errors="surrogateescape")):
        raise HTTPException(403, "The API key is wrong." if given else "This server needs its API key in api_key.")


def refuse_other_sites(request: Request) -> None:
    """Refuse a request that a page of another site has made the user's browser send.

    Such a page either names itself in `Origin`, or has pointed its own name at this machine, which shows in `Host`.
    """
    host = request.headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name):
        raise HTTPException(403, "This server has no API key, so it answers only as localhost or 127.0.0.1.")
    origin = request.headers.get("origin")
    if origin and origin != f"http://{host}" and not origin.startswith(_EXTENSION_SCHEMES):
        raise HTTPException(403, "This server has no API key, so it does not answer the pages of other sites.")
