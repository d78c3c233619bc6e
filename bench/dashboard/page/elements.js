// Elements and figures. Every text reaches the page as a text node, so none is ever read as markup.

const data = JSON.parse(document.getElementById("data").textContent);

/** `tag` may have classes, as in "p.muted". Children may be nested in lists; absent ones are dropped. */
function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function on(element, event, action) {
  element.addEventListener(event, action);
  return element;
}

const link = (id, ...children) => set(el("a", children), {href: "#" + id});
const badge = (tone, text) => el("span.badge." + tone, text);
const card = (title, ...children) => el("div.card", title && el("h3", title), children);
const labelled = (name, control) => el("label", el("span", name), control);
const folded = (title, ...children) => el("details", el("summary.muted", title), children);

/** Its `selectedIndex` says which of `names` is chosen. */
function menu(id, names, changed) {
  return on(
    set(
      el(
        "select",
        names.map((name) => el("option", name)),
      ),
      {id},
    ),
    "change",
    changed,
  );
}

/** Puts the first `step` items in `holder`, and gives a button for more. Its `reach` shows an item by position. */
function paged(holder, items, step, build) {
  const button = on(el("button.more"), "click", () => button.reach(shown + 4 * step - 1));
  let shown = 0;
  button.reach = (position) => {
    for (; shown <= position && shown < items.length; ++shown) holder.append(build(items[shown]));
    button.textContent = `Show more (${whole(items.length - shown)} left)`;
    button.hidden = shown === items.length;
  };
  button.reach(step - 1);
  return button;
}

function list(items, step, build) {
  const holder = el("ul.items");
  return [holder, paged(holder, items, step, (item) => el("li", build(item)))];
}

/** The cell before it takes this one's place. */
const SPANNED = Symbol();

/** A column is [name, class, cell], where `cell` gives an item's content, the whole `td`, or SPANNED. */
function table(columns, items, step = 30) {
  const body = el("tbody");
  const more = paged(body, items, step, (item) =>
    el(
      "tr",
      columns.map(([name, kind, cell]) => {
        const content = cell(item);
        if (content === SPANNED) return null;
        return set(content?.tagName === "TD" ? content : el("td." + kind, content), {"data-label": name});
      }),
    ),
  );
  const head = el(
    "thead",
    el(
      "tr",
      columns.map(([name, kind]) => el("th." + kind, name)),
    ),
  );
  return [el("div.scroll", el("table.rows", head, body)), more];
}

function command(text) {
  const code = el("code", text);
  const copy = on(el("button", "Copy"), "click", () => {
    // A page that may not write to the clipboard still leaves the text selected.
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(text).then(
      () => fill(copy, "Copied"),
      () => fill(copy, "Selected"),
    );
  });
  return el("div.command", code, copy);
}

/** In place of a section whose results were not given. */
function absent(what, line) {
  return el("p.muted", `There are no ${what}. `, el("code", line), " makes them.");
}

/** A Map, since a key may be any text of the user's. */
function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
  }
  return groups;
}

const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const phrase = (...parts) => parts.filter(Boolean).join(" · ");
const spaced = (name = "") => name.replaceAll("_", " ");

const wholeFormat = new Intl.NumberFormat("en");
const figureFormat = new Intl.NumberFormat("en", {maximumSignificantDigits: 3});
const briefFormat = new Intl.NumberFormat("en", {notation: "compact", maximumSignificantDigits: 3});
const whole = (count) => wholeFormat.format(count);
const figure = (value) => figureFormat.format(value);
const brief = (count) => briefFormat.format(count);
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Never 0% for something, or 100% for less than all. */
function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return (share < 1 ? Math.min(99, Math.round(100 * share)) : Math.round(100 * share)) + "%";
}

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => value >= size) ?? units.at(-1);
  return `${figure(value / size)} ${unit}`;
}

const duration = (seconds) =>
  seconds === 0
    ? "0 s"
    : scaled(seconds, [
        [3600, "h"],
        [60, "min"],
        [1, "s"],
        [1e-3, "ms"],
        [1e-6, "µs"],
      ]);
const size = (bytes) =>
  scaled(bytes, [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
    [1, "B"],
  ]);
