// The search among many classes. Enter chooses the marked one, and the arrows move the mark.

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

export function searchAmong(field, buttons) {
  const names = new Map(buttons.map((button) => [button, plain(button.firstChild.textContent)]));
  let found = [];

  function mark(chosen) {
    for (const button of buttons) button.classList.toggle("found", button === chosen);
    chosen?.scrollIntoView({ block: "nearest" });
  }

  function filter() {
    const wanted = plain(field.value);
    for (const [button, name] of names) button.hidden = !wanted.split(" ").every((word) => name.includes(word));
    found = wanted ? buttons.filter((button) => !button.hidden) : [];
    const best = (fits) => found.find((button) => fits(names.get(button)));
    mark(best((name) => name === wanted) ?? best((name) => name.startsWith(wanted)) ?? found[0]);
  }

  function clear() {
    field.blur();
    if (!field.value) return;
    field.value = "";
    filter();
  }

  field.addEventListener("input", filter);
  field.addEventListener("keydown", (event) => {
    const at = found.findIndex((button) => button.classList.contains("found"));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    event.stopPropagation();
    if (step) mark(found.at((at + step) % found.length));
    else if (event.key === "Enter") !event.repeat && found[at]?.click();
    else if (event.key === "Escape") clear();
    else return;
    event.preventDefault();
  });
  return { clear, focus: () => field.focus() };
}
