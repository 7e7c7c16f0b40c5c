// The page. Its next image appears only once the server has saved the last one's label.

import { guardClicks } from "./click-guard.js";
import { searchAmong } from "./search.js";
import { Shelf, picture, post } from "./server.js";
import { Viewer } from "./viewer.js";

const ZOOM_STEP = 1.5;
const PAN_STEP = 120;
const UNDO_STEPS = 500;
const SLOW_MS = 200;
const LABEL_BUTTONS = "[data-label], #suggestion";

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const labelOf = (button) => JSON.parse(button.dataset.label);
const buttons = [...document.querySelectorAll("[data-label]")];
const classes = [...$("classes").children];
const nameOf = (label) => buttons.find((button) => labelOf(button) === label)?.firstChild.textContent ?? "no label";

const viewer = new Viewer($("viewer"), (scale) => {
  $("zoom").textContent = scale ? `${Math.round(100 * scale)}%` : "Fit";
});
const search = $("search") && searchAmong($("search"), classes);
const pictures = new Shelf("screen", serverIsAway);
const heatMaps = new Shelf("heat-map");
const clickGuard = guardClicks(`${LABEL_BUTTONS}, #finish`, () => ($("said").textContent = "Double click ignored"));
// What undo takes back. It outlasts a reload, and each tab has its own.
const done = JSON.parse(sessionStorage.getItem(document.body.dataset.session) ?? "[]");

let view = { image: null };
let onwards = "blank"; // Or "undecided", on a second pass.
let busy = false;
let drawing = Promise.resolve();

function warn(text) {
  $("problem").textContent = text;
  $("problem").hidden = !text;
}

function serverIsAway() {
  warn("The server has stopped. Start `tfgalve review` again, and this page will go on. Labels so far are saved.");
}

// One at a time: a key that is pressed before an image appears is not about that image.
async function act(action) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await action();
  } catch (error) {
    warn(error.message);
  } finally {
    sessionStorage.setItem(document.body.dataset.session, JSON.stringify(done.slice(-UNDO_STEPS)));
    $("undo").disabled = !done.length;
    document.body.ariaBusy = busy = false;
  }
}

async function display(next) {
  const { image, ahead, total, blank } = next;
  if (image) {
    const slow = setTimeout(() => viewer.say("Loading…"), SLOW_MS);
    const drawn = await pictures.get(image.id);
    clearTimeout(slow);
    [$("work").hidden, $("pause").hidden, $("stop").disabled] = [false, true, false];
    if (drawn instanceof Error) viewer.say(`This image can't be shown: ${drawn.message}`);
    else viewer.show(drawn, () => picture(image.id, "full"));
    pictures.holdOnly([image.id, ...ahead, ...(view.image ? [view.image.id] : [])]);
    $("name").textContent = $("name").title = `${count(image.number)}. ${image.name}`;
    $("back").disabled = image.number === 1;
    $("forward").disabled = image.label === null;
    for (const button of buttons) button.ariaPressed = labelOf(button) === image.label;
    search?.clear();
  }
  view = next;
  clickGuard.recordViewChange();
  Object.assign($("bar"), { max: total, value: total - blank });
  $("progress").textContent = `${count(total - blank)} of ${count(total)}`;
  warn(problemOf(view));
  if (!image) pause();
  else if ($("hint")) hint();
}

function problemOf({ refused, unsaved, image }) {
  if (refused === "final") return "This label is final, since the audit's verdict was shown after it.";
  if (refused) return `Not saved: elsewhere, this image has meanwhile got “${nameOf(image.label)}”. Choose again to replace that.`;
  if (unsaved) return `review.csv can't be written (${unsaved}). If a spreadsheet has it open, close it. Your labels are kept, and will be added.`;
  return "";
}

function hint() {
  $("hint").hidden = !view.image.suggestion;
  $("suggestion").querySelector("b").textContent = view.image.suggestion;
  $("heat-map").replaceChildren("Drawing the heat map…");
  const shown = view;
  // One request at a time, and none for an image that is gone, so that no label waits behind them.
  drawing = drawing.then(async () => {
    if (view !== shown || !shown.image.suggestion) return;
    const drawn = await heatMaps.get(shown.image.id);
    if (view !== shown) return;
    drawn.alt = "Where the model finds the evidence for its guess";
    $("heat-map").replaceChildren(drawn instanceof Error ? `No heat map. ${drawn.message}` : drawn);
    heatMaps.holdOnly([shown.image.id, ...shown.ahead.slice(0, 1)]);
  });
}

async function go(move, image = view.image?.id ?? null) {
  await display(await post("show", { image, move }, serverIsAway));
}

async function label(chosen) {
  const { id, label: was } = view.image;
  const next = await post("label", { image: id, label: chosen, was, move: onwards }, serverIsAway);
  if (!next.refused && chosen !== was) done.push({ image: id, label: was, was: chosen });
  $("said").textContent = next.refused ? "" : `Saved: ${nameOf(chosen)}`;
  await display(next);
}

async function undo() {
  if (!done.length) return;
  const step = done.pop();
  const next = await post("label", { ...step, move: "stay" }, serverIsAway);
  $("said").textContent = next.refused ? "" : `Taken back: ${nameOf(step.was)}`;
  await display(next);
}

function pause() {
  const { total, blank, undecided } = view;
  [$("work").hidden, $("pause").hidden, $("stop").disabled] = [true, false, true];
  $("standing").textContent = blank ? `${count(total - blank)} of ${count(total)} images reviewed` : `All ${count(total)} images are reviewed`;
  $("resume").textContent = blank ? "Keep reviewing" : "Look through them";
  $("again").textContent = `Look again where you couldn't tell (${count(undecided)})`;
  $("again").hidden = !undecided;
  if ($("verdict")) [$("verdict").hidden, $("finish").hidden] = [true, false];
  $("standing").focus();
}

function resume() {
  onwards = "blank";
  return go(view.blank ? "blank" : "back", null);
}

function lookAgain() {
  onwards = "undecided";
  return go(onwards, null);
}

async function finish() {
  const [button, caption] = [$("finish"), $("finish").textContent];
  button.textContent = "Checking…";
  const result = await post("finish", { final: true }, serverIsAway).finally(() => (button.textContent = caption));
  done.length = 0;
  warn("");
  $("sentence").textContent = result.sentence;
  $("counts").textContent = result.counts;
  Object.assign($("verdict"), { className: result.verdict, hidden: false }).focus();
  button.hidden = true;
}

function brighten(steps = 0) {
  $("brightness").stepUp(steps);
  $("viewer").style.setProperty("--brightness", 2 ** $("brightness").value);
}

const clicks = {
  stop: () => act(() => view.image && pause()),
  undo: () => act(undo),
  back: () => act(() => go("back")),
  forward: () => act(() => go("forward")),
  resume: () => act(resume),
  again: () => act(lookAgain),
  finish: () => act(finish),
  zoom: () => viewer.toggle(),
  "zoom-in": () => viewer.zoomBy(ZOOM_STEP),
  "zoom-out": () => viewer.zoomBy(1 / ZOOM_STEP),
  suggestion: () => classes.find((button) => button.firstChild.textContent === view.image.suggestion)?.click(),
};
for (const [id, onClick] of Object.entries(clicks)) $(id)?.addEventListener("click", onClick);
for (const button of buttons) button.addEventListener("click", () => act(() => label(labelOf(button))));
$("brightness").addEventListener("input", () => brighten());
$("brightness").addEventListener("pointerup", () => $("brightness").blur());
// A button that kept the focus after a click would be pressed again by Space.
document.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());

function actionOf({ key, ctrlKey, metaKey, altKey, repeat, target }) {
  const once = (action) => action && (repeat ? () => {} : action);
  // With both held, it is AltGr, which some keyboards need for these characters.
  if (metaKey || ctrlKey !== altKey) return !altKey && key === "z" && once(clicks.undo);
  if (key === "Backspace") return once(clicks.undo);
  if ($("work").hidden) return key === "Escape" && once(clicks.resume);
  const pan = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[key];
  if (pan && target === $("brightness")) return;
  if (pan && viewer.isZoomed) return () => viewer.panBy(pan[0] * PAN_STEP, pan[1] * PAN_STEP);
  // Space and Enter never activate a focused label button. Each has its own key, or the search.
  if (target.matches("[data-label]") && key === "Enter") return () => {};
  if (target.matches(`button:not(${LABEL_BUTTONS})`) && [" ", "Enter"].includes(key)) return repeat && (() => {});
  const chosen = buttons.find((button) => button.dataset.key === key.toLowerCase());
  if (chosen) return once(() => chosen.click());
  return {
    Escape: once(viewer.isZoomed ? clicks.zoom : clicks.stop),
    Enter: $("hint") && once(clicks.suggestion),
    ArrowLeft: clicks.back,
    ArrowRight: clicks.forward,
    " ": once(clicks.zoom),
    "+": clicks["zoom-in"],
    "=": clicks["zoom-in"],
    "-": clicks["zoom-out"],
    "[": () => brighten(-1),
    "]": () => brighten(1),
    "/": search?.focus,
  }[key];
}

document.addEventListener("keydown", (event) => {
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    action();
  } else if (search && !classes[0].dataset.key && /^[\p{L}\p{N}]$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    search.focus();
  }
});
// Some browsers activate a button when Space is released, whatever became of the keydown event.
document.addEventListener("keyup", (event) => event.key === " " && event.target.matches(LABEL_BUTTONS) && event.preventDefault());

act(() => go("blank"));
