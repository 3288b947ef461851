"""The requests that the page makes. They are private to it."""

import asyncio
import json
import mimetypes
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from segacil_ext.paint import messages
from segacil_ext.paint.overlay import labels_tile
from segacil_ext.paint.workspace import BusyError, Workspace

_PAGE = Path(__file__).with_name("page")
_LONGEST_WAIT = 20  # seconds
_COARSEST = 20  # level

mimetypes.add_type("text/javascript", ".js")  # Windows may have another, which no browser would run


def make_app(workspace: Workspace, token: str) -> Starlette:
    catalogue, pictures = workspace.catalogue, workspace.pictures

    async def state(request: Request) -> Response:
        """Answers once its version is no longer `after`."""
        news, loop = asyncio.Event(), asyncio.get_running_loop()
        with workspace.changes.listening(lambda: loop.call_soon_threadsafe(news.set)):
            if request.query_params.get("after") == str(workspace.changes.version):
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), _LONGEST_WAIT)
        return _json(workspace.describe())

    def images(request: Request) -> Response:
        fields = "id", "name", "edition"
        return _json([{own: getattr(item, own) for own in fields} for item in catalogue.items])

    def size(request: Request) -> Response:
        height, width, _ = pictures.get(catalogue.item(request.path_params["id"])).shape
        return _json({"width": width, "height": height, "bands": pictures.bands()})

    def thumbnail(request: Request) -> Response:
        made = pictures.thumbnail(catalogue.item(request.path_params["id"]))
        return Response(made, media_type="image/jpeg")

    def tile(request: Request) -> Response:
        layer, number, *place = request.path_params.values()
        item, overlay = catalogue.item(number), workspace.follower.overlay
        if place[0] > _COARSEST:
            raise ValueError(f"there are only {_COARSEST} levels")
        if layer == "picture":
            planes = list(map(int, request.query_params.get("planes", "0,1,2").split(",")))
            return Response(pictures.tile(item, planes, *place), media_type="image/png")
        if layer == "labels":
            made = labels_tile(workspace.labels.get(item), *place)
        elif layer == "prediction" and overlay and overlay.item is item:
            made = overlay.tile(*place)
        else:
            raise LookupError("that image has no such layer")
        return Response(made, media_type="application/octet-stream")

    def edit(body: bytes) -> dict[str, Any]:
        item, _, note = workspace.edit(messages.EDIT.validate_json(body))
        return {"image": item and item.id, "note": note}

    def outline(body: bytes) -> dict[str, Any]:
        return {"rings": workspace.outline(messages.Hints.model_validate_json(body))}

    def neediest(body: bytes) -> dict[str, Any]:
        item, among = workspace.scout.neediest()
        return {"image": item.id, "among": among}

    def posting(path: str, act: Callable[[bytes], dict[str, Any] | None]) -> Route:
        """Each answers with the state that it has left."""

        async def endpoint(request: Request) -> Response:
            told = await run_in_threadpool(act, await request.body())
            return _json({**(told or {}), "state": workspace.describe()})

        return Route(path, endpoint, methods=["POST"])

    def refusing(status: int) -> Callable[[Request, Exception], Response]:
        def refuse(request: Request, error: Exception) -> Response:
            if isinstance(error, ValidationError):
                fault = error.errors()[0]
                where = ".".join(map(str, fault["loc"])) or "the body"
                error = ValueError(f"malformed request: {where}: {fault['msg']}")
            text = workspace.wording.explain(error)
            return PlainTextResponse(text.encode(errors="backslashreplace"), status)

        return refuse

    routes = [
        Route("/state", state),
        Route("/images", images),
        Route("/images/{id:int}", size),
        Route("/thumbnails/{id:int}", thumbnail),
        Route("/tiles/{layer}/{id:int}/{level:int}/{x:int}/{y:int}", tile),
        posting("/edit", edit),
        posting("/look", lambda body: workspace.look(messages.Look.model_validate_json(body))),
        posting("/neediest", neediest),
        posting("/outline", outline),
        posting(
            "/export", lambda body: workspace.export(messages.Export.model_validate_json(body))
        ),
        posting("/cancel", lambda _: workspace.cancel_export()),
        Mount("/", StaticFiles(directory=_PAGE, html=True)),
    ]
    # The page sends an edit again after a status of 500 or more, and gives it up after any other.
    statuses = {ValueError: 400, LookupError: 404, ImportError: 501, BusyError: 503, OSError: 507}
    return Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers={kind: refusing(status) for kind, status in statuses.items()},
    )


def _json(value: object) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), media_type="application/json")
