"""The review app's routes, for the browser on this machine alone."""

import mimetypes
import socket
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import waitress
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from tfgalve.data.images.problems import Unreadable
from tfgalve.data.sources.special_answers import escape_special_answer
from tfgalve.errors import BadInput, NotCertified
from tfgalve.production.review_app.desk import Desk, Move, NotInSheet, View
from tfgalve.production.review_app.heat_maps import HeatMaps
from tfgalve.production.review_app.keys import keys_for
from tfgalve.production.review_app.pictures import for_the_screen, in_full
from tfgalve.production.review_app.sheet import CANT_TELL, NONE_OF_THESE
from tfgalve.report.summary import describe_audit
from tfgalve.templating import render

HOST, USUAL_PORT = "127.0.0.1", 8600
# Enough that a label never waits behind pictures: a browser opens six connections.
THREADS = 8
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src blob: data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

# Windows's registry can call it plain text, which browsers refuse to run.
mimetypes.add_type("text/javascript", ".js")


def create_app(desk: Desk) -> Flask:
    app, names = Flask(__name__), desk.sheet.class_names
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=2**12)
    labels = [None, NONE_OF_THESE, CANT_TELL, *range(len(names))]

    @app.before_request
    def refuse_other_sites() -> None:
        own = request.host_url.rstrip("/")  # It refuses a foreign Host.
        site = request.headers.get("Sec-Fetch-Site", "none")
        if site not in ("none", "same-origin") or request.origin not in (None, own):
            abort(403, f"Other sites may not use this app. Type {own} into the address bar.")

    @app.before_request
    def refuse_stale_page() -> None:
        """A page sends classes by index. Browsers add an Origin header to each of its POSTs."""
        is_from_page = request.method == "POST" and request.origin
        if is_from_page and request.headers.get("Review-Session") != desk.session_id:
            abort(
                409,
                "Nothing was saved: the app has been restarted on another directory or with other "
                "options. Reload the page.",
            )

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.get("/")
    def page() -> bytes:
        classes = [*zip(names, keys_for(names), strict=True)]
        escape = partial(escape_special_answer, class_names=names)
        html = render("review_app", desk=desk, classes=classes, escape_special_answer=escape)
        return html.encode(errors="replace")  # A folder's name can be any bytes.

    @app.post("/show")
    def show() -> View:
        return desk.show(_sent("image"), _sent("move", get_args(Move)))

    @app.post("/label")
    def label() -> View:
        chosen, was = _sent("label", labels), _sent("was", labels)
        return desk.label(_sent("image"), chosen, was, _sent("move", get_args(Move)))

    @app.post("/finish")
    def finish() -> dict[str, str]:
        """The other lines would tell which of the images that are still open are the sample's."""
        _sent("final", [True])
        result = desk.finish()
        counts, *_, sentence = describe_audit(result).splitlines()
        return {"verdict": result["verdict"], "sentence": sentence, "counts": counts}

    @app.get("/images/<image>/<any(screen, full):size>")
    def picture(image: str, size: str) -> Response:
        # Not `send_file`: the copies' dates would tell the sample from the rejects.
        found = (in_full if size == "full" else for_the_screen)(desk.review(image).file())
        return Response(found.contents, mimetype=found.media_type)

    if desk.rejects_only:
        heat_maps = HeatMaps(desk.run)

        @app.get("/images/<image>/heat-map")
        def heat_map(image: str) -> Response:
            return Response(heat_maps.png(desk.review(image)), mimetype="image/png")

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"problem": error.description}, error.code or 500

    @app.errorhandler(NotInSheet)
    def unknown(_: NotInSheet) -> tuple[dict[str, Any], int]:
        return {"problem": "That image is not in the sheet any more. Reload the page."}, 404

    for kind in (BadInput, NotCertified, Unreadable, OSError):
        app.register_error_handler(kind, lambda error: ({"problem": str(error)}, 409))
    return app


def _sent(field: str, allowed: Any = None) -> Any:
    value = request.json.get(field) if isinstance(request.json, dict) else abort(400)
    if allowed is not None and not any(type(x) is type(value) and x == value for x in allowed):
        abort(400, f"{value!r} is no {field} here. Reload the page.")
    return value


def listening(app: Flask, port: int | None) -> Any:
    """A server to `run`. Unless a port is asked for, the usual one, so that open tabs find it."""
    if port is None:
        with suppress(BadInput):
            return listening(app, USUAL_PORT)
    try:
        bound = socket.create_server((HOST, port or 0))
    except (OSError, OverflowError) as error:
        raise BadInput(f"Can't listen on port {port} ({error}). Choose another --port.") from error
    return waitress.create_server(app, sockets=[bound], threads=THREADS)
