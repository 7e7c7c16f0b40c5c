"""How soon the review app shows the next image in Chromium, with 10,000 in the folder.

python benchmarks/review.py RUN IMAGES SECONDS

The folder repeats the images in IMAGES, and each is looked at for so many SECONDS. The time runs
from the key press to the frame that has the next image, and includes saving the label.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
from playwright.sync_api import sync_playwright

from tfgalve.data.images.listing import named_files
from tfgalve.production import review
from tfgalve.production.review_draft import open_review_draft
from tfgalve.production.review_sample import ReviewRow, Selection
from tfgalve.run.folder import Run

ROWS, PRESSES = 10_000, 100
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
PRESS = """() => new Promise((resolve) => {
  const started = performance.now();
  const painted = () => setTimeout(() => resolve(performance.now() - started));
  const changed = () => (observer.disconnect(), requestAnimationFrame(painted));
  const observer = new MutationObserver(changed);
  observer.observe(document.getElementById("name"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: ".", bubbles: true }));
})"""


def write_folder(run: Path, images: str, folder: Path) -> None:
    """Every other row is a reject. The app needs no review.html, and each copy only once."""
    accepted = {"decision": "accept", "label": 0, "suggestion": 0}
    rejected = {"decision": "reject", "label": -1, "suggestion": 0}
    with open_review_draft(folder) as draft, patch.object(review, "write_page", touch_page):
        files = islice(named_files(images), ROWS)
        copies = [(file, draft.keep_snapshot(draft.take_snapshot(file))) for file in files]
        rows = [
            ReviewRow((rejected if index % 2 else accepted) | {"path": file}, copy_name)
            for index, (file, copy_name) in enumerate(islice(cycle(copies), ROWS))
        ]
        review.publish_review(Run.open(run), draft, Selection(rows[::2], rows[1::2], ROWS // 2))


def touch_page(path: Path, *_: object) -> None:
    path.touch()


def main(run: str, images: str, seconds: str) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_folder(Path(run), images, Path(folder))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, started = browser.new_page(), time.perf_counter()
        words = [sys.executable, "-m", "tfgalve", "review", folder, "--port", "0"]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
            try:
                page.goto(re.search(r"http\S+", server.stderr.readline())[0])
                page.wait_for_selector("#viewer img")
                first, times = time.perf_counter() - started, []
                for _ in range(PRESSES):
                    time.sleep(float(seconds))
                    times.append(page.evaluate(PRESS))
            finally:
                server.terminate()
    print("| Images | To the first | Next image: median | 95th percentile | slowest |")
    cells = " | ".join(f"{each:.0f} ms" for each in np.percentile(times, [50, 95, 100]))
    print(f"| {images} | {first:.1f} s | {cells} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
