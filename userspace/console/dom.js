/** Making elements. Every string becomes text, with whatever could hide or mislead made visible. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

// Controls, direction marks, characters without width or glyph, and any space but the plain one.
// The agent has spelt some of those out already, as \xNN.
const UNSEEN =
  /((?:(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+|(?:\\x[0-9a-f]{2})+)/u;

/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** @param {string} character */
function spell(character) {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return ESCAPES[character] ?? `U+${code.padStart(4, "0")}`;
}

/** @param {string} text */
function reveal(text) {
  const parts = document.createDocumentFragment();

  text.split(UNSEEN).forEach((part, index) => {
    if (index % 2 === 0) {
      parts.append(part);
      return;
    }
    const mark = parts.appendChild(document.createElement("mark"));
    mark.className = "unseen";
    mark.title = "Characters that cannot be seen";
    mark.textContent = part.startsWith("\\") ? part : [...part].map(spell).join(" ");
  });
  return parts;
}

/**
 * Replaces what is in an element.
 * @template {Element} T
 * @param {T} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat()) {
    if (child) parent.append(typeof child === "string" ? reveal(child) : child);
  }
  return parent;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Attributes} attributes A string is the class.
 * @param {(Child | Child[])[]} children
 */
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  const given = typeof attributes === "string" ? { class: attributes } : attributes;

  for (const [name, value] of Object.entries(given)) {
    if (value === undefined || value === false) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * @param {Child | Child[]} label
 * @param {string | Attributes} attributes
 * @param {(event: MouseEvent) => void} act
 */
export function button(label, attributes, act) {
  const element = make("button", attributes, label);

  element.type = "button";
  element.addEventListener("click", act);
  return element;
}

/**
 * Text of several lines, whose line breaks and tabs are taken as such.
 * @param {string} text
 * @param {string} label
 */
export function block(text, label) {
  const parts = text.split(/([\n\t]+)/).map((part, index) => (index % 2 ? new Text(part) : part));

  return make("pre", { tabindex: 0, role: "group", "aria-label": label }, parts);
}

/**
 * @param {string} text
 * @param {string} tone One of good, bad, warn, info and plain.
 */
export function pill(text, tone = "plain") {
  return make("span", `pill ${tone}`, text);
}

/** @param {[string, Child | Child[]][]} rows Those without a value are left out. */
export function facts(rows) {
  const given = rows.filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value));

  return make(
    "dl",
    "facts",
    given.map(([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value))),
  );
}

/**
 * @param {string} label
 * @param {string[]} headings
 * @param {HTMLTableSectionElement} body
 */
export function table(label, headings, body) {
  const cells = headings.map((heading) => make("th", { scope: "col" }, heading));

  return make(
    "div",
    { class: "scroller", tabindex: 0, role: "group", "aria-label": label },
    make("table", {}, make("thead", {}, make("tr", {}, cells)), body),
  );
}

/**
 * @param {string[]} headings On a narrow screen, each cell shows its own.
 * @param {(Child | Child[])[]} values
 */
export function cells(headings, ...values) {
  return values.map((value, index) => make("td", { "data-heading": headings[index] }, value));
}

/** @param {Record<string, string>} labels */
export function labelPills(labels = {}) {
  return Object.entries(labels).map(([name, value]) => make("code", "tag", `${name}=${value}`));
}

/** @param {string} label */
export function searchBox(label) {
  return make("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    spellcheck: "false",
  });
}

/**
 * Is the key a command, rather than typing or the browser's own?
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const isTyping =
    event.target instanceof Element &&
    event.target.matches("input:not([type=checkbox]), select, textarea");

  return !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey;
}

/**
 * Moves the focus along the visible elements that match, and gives the one that gets it.
 * @param {string} selector
 * @param {number} step
 * @param {Element | null} from
 */
export function moveFocus(selector, step, from = document.activeElement) {
  const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
  const stops = all.filter((each) => each.checkVisibility());
  const place = stops.findIndex((each) => each.contains(from));
  const next = stops[place < 0 ? 0 : place + step];

  next?.focus();
  return next;
}
