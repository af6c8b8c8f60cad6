"""Turning a template into a response."""

import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from forge_api import presenter
from forge_api.node import Node, node_of
from forge_api.views import timestamp
from forge_shared.identity import Identity
from forge_shared.visible_text import visible_text

if TYPE_CHECKING:
    from jinja2 import Environment

ASSET_TYPES = {"inbox.css": "text/css", "inbox.js": "text/javascript", "icon.svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    # Under `no-referrer` a form posts `Origin: null`. This sends no path, so no link's key either.
    "Referrer-Policy": "strict-origin",
    "Cache-Control": "no-store",
}


def render(
    request: Request,
    template: str,
    viewer: Identity | None = None,
    status: int = 200,
    **values: object,
) -> Response:
    node = node_of(request)
    html = (
        _templates()
        .get_template(f"{template}.html")
        .render(
            agent=node.config.agent_id,
            viewer=viewer,
            tabs=_tabs(node, viewer) if viewer else {},
            path=request.scope["path"],
            no_auth=node.no_auth,
            **values,
        )
    )
    return HTMLResponse(html, status, HEADERS)


def notice_page(request: Request, title: str, text: str, status: int = 200) -> Response:
    """One message, in the inbox's look. Both texts are escaped here."""
    return render(request, "notice", None, status, title=title, text=text)


@cache
def asset(name: str) -> bytes:
    return (files("forge_api.inbox") / "static" / name).read_bytes()


def _tabs(node: Node, viewer: Identity) -> dict[str, str]:
    tabs = {"/inbox": "Pending", "/inbox/history": "History"}
    if node.is_operator(viewer):
        tabs["/inbox/fleet"] = "Fleet"
    return tabs


@cache
def _asset_url(name: str) -> str:
    return f"/inbox/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:10]}"


def _clock_time(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%d %b, %H:%M:%S} UTC"


@cache
def _templates() -> "Environment":
    import jinja2  # Only once a page is asked for, to keep a node's start quick.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forge_api.inbox"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset_url"] = _asset_url
    environment.filters |= {
        "short": presenter.short,
        "span": presenter.time_span,
        "visible": visible_text,
        "iso": timestamp,
        "clock": _clock_time,
    }
    return environment
