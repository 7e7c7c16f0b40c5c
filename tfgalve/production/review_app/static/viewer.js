// One picture, with zoom and pan by wheel, drag, pinch or the page's keys.

const LARGEST_FIT = 12; // Screen pixels to one of the image's, for tiny images.
const LARGEST_SCALE = 40;
const BLOCKY_FROM = 3;

const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

export class Viewer {
  #image = null;
  #fetchFull = null;
  #full = null;
  #pointers = new Map();
  // As a multiple of the size that fits; and the image's centre, from the frame's.
  #zoom = 1;
  #x = 0;
  #y = 0;

  // `onZoom` gets the scale, or null while the whole picture shows.
  constructor(frame, onZoom) {
    Object.assign(this, { frame, onZoom });
    new ResizeObserver(() => this.#draw()).observe(frame);
    frame.addEventListener("dblclick", (event) => this.toggle(this.#fromCentre(event)));
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), this.#fromCentre(event));
    }, { passive: false });
    frame.addEventListener("pointerdown", (event) => {
      frame.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, this.#fromCentre(event));
    });
    frame.addEventListener("pointermove", (event) => this.#drag(event));
    frame.addEventListener("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
  }

  get isZoomed() {
    return this.#zoom > 1;
  }

  show(image, fetchFull) {
    [this.#image, this.#fetchFull, this.#full, this.#zoom] = [image, fetchFull, null, 1];
    image.alt = "The image to label";
    this.frame.replaceChildren(image);
    this.#draw();
  }

  say(text) {
    [this.#image, this.#full, this.#zoom] = [null, null, 1];
    this.frame.replaceChildren(Object.assign(document.createElement("p"), { textContent: text }));
    this.onZoom(null);
  }

  // Between the whole picture and its full resolution; or twice the size, if that shows already.
  async toggle(point) {
    if (this.isZoomed) return this.zoomBy(0);
    const full = this.#sharpen();
    await full;
    if (full && full === this.#full) this.zoomBy((this.#fit() < 0.8 ? 1 / this.#fit() : 2) / this.#zoom, point);
  }

  zoomBy(factor, { x, y } = { x: 0, y: 0 }) {
    if (!this.#image) return;
    const zoom = clamp(this.#zoom * factor, 1, LARGEST_SCALE / this.#fit());
    this.#x = x + ((this.#x - x) * zoom) / this.#zoom;
    this.#y = y + ((this.#y - y) * zoom) / this.#zoom;
    this.#zoom = zoom < 1.01 ? 1 : zoom;
    if (this.isZoomed) this.#sharpen();
    this.#draw();
  }

  panBy(x, y) {
    this.#x += x;
    this.#y += y;
    this.#draw();
  }

  #sharpen() {
    if (!this.#image || this.#full) return this.#full;
    const full = this.#fetchFull().then((image) => {
      if (full !== this.#full || image instanceof Error) return;
      image.alt = this.#image.alt;
      this.frame.replaceChildren((this.#image = image));
      this.#draw();
    });
    return (this.#full = full);
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    const now = this.#fromCentre(event);
    const other = [...this.#pointers.values()].find((point) => point !== before);
    this.#pointers.set(event.pointerId, now);
    if (!other) return this.panBy(now.x - before.x, now.y - before.y);
    const apart = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    this.zoomBy(apart(now) / apart(before), other);
  }

  #fromCentre({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    return { x: clientX - left - width / 2, y: clientY - top - height / 2 };
  }

  #fit() {
    const { naturalWidth, naturalHeight } = this.#image;
    return Math.min(this.frame.clientWidth / naturalWidth, this.frame.clientHeight / naturalHeight, LARGEST_FIT);
  }

  #draw() {
    if (!this.#image) return;
    const scale = this.#fit() * this.#zoom;
    const [width, height] = [this.#image.naturalWidth * scale, this.#image.naturalHeight * scale];
    const [spareX, spareY] = [(width - this.frame.clientWidth) / 2, (height - this.frame.clientHeight) / 2];
    this.#x = spareX > 0 ? clamp(this.#x, -spareX, spareX) : 0;
    this.#y = spareY > 0 ? clamp(this.#y, -spareY, spareY) : 0;
    Object.assign(this.#image.style, {
      width: `${width}px`,
      height: `${height}px`,
      left: `${this.#x - spareX}px`,
      top: `${this.#y - spareY}px`,
      imageRendering: scale >= BLOCKY_FROM ? "pixelated" : "auto",
    });
    this.frame.classList.toggle("zoomed", this.isZoomed);
    this.onZoom(this.isZoomed ? scale : null);
  }
}
