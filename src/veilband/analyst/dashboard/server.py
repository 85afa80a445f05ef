"""The dashboard's web server. Only someone on this machine who holds its address can read it."""

import secrets
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from veilband.analyst.analyst import Analyst
from veilband.analyst.dashboard import planning, views
from veilband.analyst.dashboard.form import Form, comparable, groupings, measures
from veilband.errors import VeilbandError
from veilband.results import pages

_LOOPBACK = "127.0.0.1"
_POLICY = pages.content_policy("'self'", "'self'") + "; connect-src 'self'; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_VIEWS = {
    "shares": ("Shares", views.shares),
    "compare": ("Compare", views.compare),
    "trends": ("Trends", views.trends),
    "crosstabs": ("Cross-tabs", views.crosstabs),
    "participation": ("Participation", views.participation),
    "planning": ("Planning", planning.planning),
}


def serve(analyst: Analyst, port: int, caption: str, announce: Callable[[str], None]) -> None:
    """Listen on loopback, on any free port if `port` is 0, until interrupted. `announce` gets the address."""
    # The token is in the path, not in a cookie: browsers send cookies to every port of a host.
    token = secrets.token_urlsafe(24)
    app = _guarded(_application(analyst, token, caption), token)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError:
        raise VeilbandError(f"Port {port} is taken or not allowed. Give another, or none.") from None
    config = uvicorn.Config(
        app, log_level="error", access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=1
    )
    config.headers += _HEADERS.items()
    with listener:
        announce(f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/")
        uvicorn.Server(config).run([listener])


def _application(analyst: Analyst, token: str, caption: str) -> Starlette:
    templates = pages.templates(__package__)
    style = pages.stylesheet() + pages.web_file(__package__, "dashboard.css")
    script = pages.chart_script() + pages.web_file(__package__, "dashboard.js")

    def front(request: Request) -> Response:
        page = templates.get_template("dashboard.html").render(
            study=analyst.study,
            caption=caption,
            tabs={name: heading for name, (heading, _) in _VIEWS.items()},
            groupings=groupings(analyst.study),
            comparable=comparable(analyst.study),
            measures=measures,
            mixes=planning.MIXES,
        )
        return HTMLResponse(page)

    def show(request: Request) -> Response:
        form = Form(request.query_params, analyst.study)
        _, build = _VIEWS[form.choice("view", _VIEWS)]
        view = build(analyst, form)
        return JSONResponse(
            {"html": templates.get_template("view.html").render(view=view), "csv": view.to_csv()}
        )

    routes = [
        Route("/", front),
        Route("/page.css", Response(style, media_type="text/css"), methods=["GET"]),
        Route("/page.js", Response(script, media_type="text/javascript"), methods=["GET"]),
        Route("/view", show),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers={VeilbandError: _refusal})


def _refusal(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 422)


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def with_token(scope: Scope, receive: Receive, send: Send) -> None:
        offered = scope["path"].removeprefix("/").partition("/")[0]
        known = secrets.compare_digest(offered.encode(), token.encode())
        refusal = PlainTextResponse("Open the whole address that `veilband` printed for this run.", 403)
        await (app if known else refusal)(scope, receive, send)

    # A site that points its own name at this machine still sends that name as the host.
    return TrustedHostMiddleware(with_token, allowed_hosts=[_LOOPBACK, "localhost"])
