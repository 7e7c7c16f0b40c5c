// Requests to the app's server.

const RETRY_MS = 500;

// The server's own reason for saying no.
export class Refusal extends Error {}

// It waits for a server that has stopped, since every request can safely be repeated.
async function request(path, options, whileAway) {
  for (;;) {
    try {
      const response = await fetch(path, options);
      if (response.ok) return await response.blob();
      const { problem } = await response.json().catch(() => ({ problem: response.statusText }));
      throw new Refusal(problem);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      whileAway?.();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export async function post(path, values, whileAway) {
  const headers = { "Content-Type": "application/json", "Review-Session": document.body.dataset.session };
  const reply = await request(path, { method: "POST", headers, body: JSON.stringify(values) }, whileAway);
  return JSON.parse(await reply.text());
}

// An image element that is ready to draw, or the error that says why there is none.
export async function picture(id, kind, whileAway) {
  const image = new Image();
  try {
    image.src = URL.createObjectURL(await request(`images/${id}/${kind}`, {}, whileAway));
    await new Promise((resolve, reject) => Object.assign(image, { onload: resolve, onerror: reject }));
    await image.decode().catch(() => {}); // It refuses very large images, which still draw.
    return image;
  } catch (error) {
    return error instanceof Refusal ? error : new Refusal("the browser can't draw it");
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

// Pictures of one kind, fetched before they are needed.
export class Shelf {
  #held = new Map();

  constructor(kind, whileAway) {
    Object.assign(this, { kind, whileAway });
  }

  get(id) {
    if (!this.#held.has(id)) this.#held.set(id, picture(id, this.kind, this.whileAway));
    return this.#held.get(id);
  }

  holdOnly(ids) {
    this.#held = new Map(ids.map((id) => [id, this.get(id)]));
  }
}
