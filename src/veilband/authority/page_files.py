"""Serving the participants' page, as `veilband page` built it: compressed ahead of time, and cacheable."""

import mimetypes
import re
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from urllib.parse import urljoin

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from veilband.protocol.messages import PAGE
from veilband.protocol.problems import NOT_FOUND, Problem

_INDEX = "index.html"
_SUFFIXES = {"br": ".br", "gzip": ".gz"}
_HEADERS = {"Vary": "Accept-Encoding", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_NOT_BUILT = "This study's page is not ready. Please tell the study team, who build it with `veilband page`."


class PageFiles:
    def __init__(self, folder: Path, collector_urls: Callable[[], Awaitable[Iterable[str]]]) -> None:
        self._files = StaticFiles(directory=folder, check_dir=False)
        self._collector_urls = collector_urls
        self.pages = {PAGE.rstrip("/"): self._redirect, PAGE + "{name:path}": self._file}

    async def _redirect(self, scope: Scope) -> Response:
        # Relative, since a proxy may serve the authority under a longer path.
        return RedirectResponse(PAGE.lstrip("/"), 308)

    async def _file(self, scope: Scope) -> Response | Problem:
        name = scope["path_params"]["name"] or _INDEX
        accepted = Headers(scope=scope).get("accept-encoding", "").lower().replace(" ", "")
        offered = [re.sub(r";q=(1|0\.0*[1-9]).*", "", entry) for entry in accepted.split(",")]
        coding = next((coding for coding in _SUFFIXES if coding in offered), "")
        try:
            response = await self._files.get_response(name + _SUFFIXES.get(coding, ""), scope)
        except HTTPException:
            return PlainTextResponse(_NOT_BUILT, 404) if name == _INDEX else NOT_FOUND
        response.headers.update(_HEADERS | ({"Content-Encoding": coding} if coding else {}))
        response.headers["Content-Type"] = mimetypes.guess_type(name)[0] or "application/octet-stream"
        if name.endswith(_INDEX):
            # The rest of the policy is in the page itself, which is the same for every deployment.
            origins = sorted({urljoin(url, "/").rstrip("/") for url in await self._collector_urls()})
            policy = f"connect-src 'self' {' '.join(origins)}; frame-ancestors 'none'"
            response.headers.update({"Cache-Control": "no-cache", "Content-Security-Policy": policy})
        else:
            # Every other file's path holds the build's hash.
            response.headers["Cache-Control"] = "public, max-age=31536000, immutable"
        return response
