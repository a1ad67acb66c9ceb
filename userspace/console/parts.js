/** What the console's views share. */

import { button, fill, make } from "./dom.js";
import { moment, roughly } from "./words.js";

/**
 * @typedef {object} Context
 * @property {import("./api.js").Caller} caller
 * @property {import("./queue.js").Queue} queue
 * @property {AbortSignal} signal Ends with the view.
 * @property {string} reference From the address; empty for none.
 */
/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {Record<string, () => unknown>} [keys]
 * @property {(reference: string) => void} [select] Without it, another reference is another view.
 */

/** @param {unknown} error */
export function explain(error) {
  const text = error instanceof Error ? error.message : String(error);
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

/**
 * @param {string} tone
 * @param {import("./dom.js").Child[]} children
 */
export function notice(tone, ...children) {
  return make("p", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, children);
}

/**
 * For screen readers.
 * @param {string} text
 */
export function announce(text) {
  document.getElementById("announcer")?.replaceChildren(text);
}

/**
 * @param {string} title
 * @param {string} about
 * @param {import("./dom.js").Child[]} tools
 */
export function viewHeader(title, about, ...tools) {
  return make(
    "header",
    "view-header",
    make("div", "heading", make("h1", { tabindex: -1 }, title), make("p", "faint", about)),
    tools.length > 0 && make("div", "tools", tools),
  );
}

/** @param {HTMLTimeElement} element */
function tell(element) {
  const left = Date.parse(element.dateTime) - Date.now();
  const isDeadline = element.classList.contains("deadline");
  const words = isDeadline ? (left > 0 ? "left" : "overdue") : "ago";

  element.textContent = `${roughly(isDeadline ? Math.abs(left) : -left)} ${words}`;
  return element;
}

/**
 * A time that tickClocks() keeps current.
 * @param {string} time
 * @param {"since" | "deadline"} kind
 */
export function clock(time, kind = "since") {
  return tell(make("time", { class: `clock ${kind}`, datetime: time, title: moment(time) }));
}

export function tickClocks() {
  for (const element of document.querySelectorAll("time")) tell(element);
}

/**
 * A modal question. Neither a held key nor the second half of a double click can answer it.
 * @param {object} question
 * @param {string} question.title
 * @param {import("./dom.js").Child[]} question.content
 * @param {{label: string, tone: string, act: () => Promise<unknown>}} [question.answer]
 */
export function ask({ title, content, answer }) {
  const trouble = make("div");
  const confirm = answer && make("button", `solid ${answer.tone}`, answer.label);
  const cancel = button(answer ? "Cancel" : "Close", {}, () => dialog.close());
  const form = make(
    "form",
    {},
    make("h2", { id: "question" }, title),
    content,
    trouble,
    make("div", "answers", cancel, confirm),
  );
  const dialog = make("dialog", { "aria-labelledby": "question" }, form);

  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
  confirm?.addEventListener("click", (event) => {
    if (event.detail > 1) event.preventDefault();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!answer || !confirm || confirm.disabled) return;

    confirm.disabled = true;
    try {
      await answer.act();
      dialog.close();
    } catch (error) {
      fill(trouble, notice("bad", explain(error)));
      confirm.disabled = false;
    }
  });

  document.getElementById("app")?.append(dialog);
  dialog.showModal();
}

/**
 * Rows that keep their places: a new one goes at the end, and none leaves unless it is told to.
 * @template {{id: string}} Item
 */
export class SteadyList {
  /** @type {Map<string, {item: Item, row: HTMLElement, shown: string}>} */
  entries = new Map();
  #parent;
  #makeRow;
  #draw;

  /**
   * @param {HTMLElement} parent
   * @param {(item: Item) => HTMLElement} makeRow
   * @param {(row: HTMLElement, item: Item) => void} draw
   */
  constructor(parent, makeRow, draw) {
    this.#parent = parent;
    this.#makeRow = makeRow;
    this.#draw = draw;
  }

  /** @param {Item} item */
  put(item) {
    const shown = JSON.stringify(item);
    const known = this.entries.get(item.id);
    const row = known?.row ?? this.#parent.appendChild(this.#makeRow(item));

    if (shown !== known?.shown) this.#draw(row, item);
    this.entries.set(item.id, { item, row, shown });
  }

  /** @param {(item: Item) => boolean} isUnwanted */
  drop(isUnwanted) {
    for (const [id, { item, row }] of this.entries) {
      if (!isUnwanted(item)) continue;
      row.remove();
      this.entries.delete(id);
    }
  }

  items() {
    return [...this.entries.values()].map(({ item }) => item);
  }
}
