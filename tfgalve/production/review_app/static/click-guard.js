// Blocks pointer clicks that were not aimed at the current view, such as a double click's second.

// The default double-click interval of Windows and macOS.
const DOUBLE_CLICK_MS = 500;

// Guards the buttons that match `selector`, and calls `onBlocked` for each blocked click.
// Call the result's `recordViewChange` whenever another image or screen appears.
export function guardClicks(selector, onBlocked) {
  let viewChangedAt = 0;
  let pressedAt = 0;
  let lastButton = null;

  function isAccidental(button, clickCount) {
    const viewAge = pressedAt - viewChangedAt;
    // The system reports 2 for a double click of any configured speed. It reports 1 for both clicks
    // if the pointer moved between them, and 3 or more for a series of clicks in one position.
    if (viewAge < 0 || clickCount === 2) return true;
    return viewAge < DOUBLE_CLICK_MS && (button === lastButton || clickCount > 2);
  }

  function filterClick(event) {
    // A click without a count comes from the keyboard or from assistive technology.
    if (!event.detail) return;
    const button = event.target.closest("button");
    if (button?.matches(selector) && isAccidental(button, event.detail)) {
      event.stopPropagation();
      onBlocked();
    }
    lastButton = button;
  }

  document.addEventListener("pointerdown", (event) => (pressedAt = event.timeStamp), { capture: true });
  document.addEventListener("click", filterClick, { capture: true });
  return { recordViewChange: () => (viewChangedAt = performance.now()) };
}
