"""Label a review folder's images in a browser."""

import logging
import shlex
import sys
import threading
import webbrowser
from argparse import Namespace
from pathlib import Path

from tfgalve.cli.arguments import Add

log = logging.getLogger(__name__)


def declare(add: Add) -> None:
    add("folder", type=Path, metavar="FOLDER", help="one that predict --review or pick wrote")
    add("--rejects-only", action="store_true", help="leave out the sample, and show suggestions")
    about = "earlier sheets, which count in the verdict too"
    add("--earlier", type=Path, nargs="+", default=[], metavar="CSV", help=about)
    add("--run", type=Path, help="the model's run, if it is not where the folder says")
    add("--port", type=int, metavar="N", help="on this machine alone (8600, or a free one)")
    add("--no-browser", action="store_true", help="only print the page's address")


def run(args: Namespace) -> None:
    from tfgalve.production.review_app.opening import open_desk
    from tfgalve.production.review_app.server import create_app, listening

    desk = open_desk(args.folder, args.run, args.earlier, rejects_only=args.rejects_only)
    server = listening(create_app(desk), args.port)
    address = f"http://{server.effective_host}:{server.effective_port}/"
    log.info("Review %s images at %s", f"{desk.total:,}", address)
    log.info("Each label is saved at once to %s. Ctrl-C ends the app.", desk.sheet.path)
    if sys.stderr.isatty() and not args.no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.run()  # It returns at Ctrl-C.
    sheet = str(desk.sheet.path)
    log.info("\nTo learn from the labels, add to `tfgalve fit`: --reviewed %s", shlex.quote(sheet))
    if desk.has_audit:
        words = shlex.join(map(str, (desk.run, *desk.earlier, sheet)))
        log.info("To check the certificate: tfgalve audit %s", words)
