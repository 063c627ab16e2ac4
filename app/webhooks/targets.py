"""Where a webhook may point. Without a limit, any caller could have the server reach into its own network."""

import httpx

from app.settings import Settings
from kitecast.errors import InputError

USUAL_PORTS = {"http": 80, "https": 443}


def allowed_url(text: str, settings: Settings) -> httpx.URL:
    """Return the URL if webhooks may go to its host.

    It is parsed as the sending client parses it, so the host that is checked is the host that is called.
    """
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        url = httpx.URL()
    if url.scheme not in USUAL_PORTS or not url.raw_host or url.userinfo:
        raise InputError("invalid_url", "`url` must be http:// or https:// and a host, with no user or password.")
    host = url.raw_host.decode()
    host = f"[{host}]" if ":" in host else host
    spellings = [f"{host}:{url.port}"] if url.port is not None else [host, f"{host}:{USUAL_PORTS[url.scheme]}"]
    if set(spellings).isdisjoint(settings.webhook_hosts.lower().replace(",", " ").split()):
        raise InputError(
            "webhook_host_not_allowed",
            f"Webhooks may not go to {spellings[0]!r}. The operator can add it to KITECAST_WEBHOOK_HOSTS.",
        )
    return url
