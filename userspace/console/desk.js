/** Approvals, reviews and their history: a list, and the one that the address names. */

import { call, path } from "./api.js";
import { ApprovalCard, statePill } from "./approval.js";
import { button, fill, make, moveFocus } from "./dom.js";
import { clock, explain, notice, SteadyList, viewHeader } from "./parts.js";
import { QUEUE_PAGE } from "./queue.js";

/** @import { Context, View } from "./parts.js" */
/** @import { Approval } from "./queue.js" */

const MOST_ROWS = 1000;

const SHELVES = {
  approvals: {
    kind: "approval",
    title: "Approvals",
    about: "These requests are held. Nothing of them leaves until a person approves.",
    empty: "Nothing is waiting for you.",
  },
  reviews: {
    kind: "review",
    title: "Reviews",
    about: "These requests have been sent. Check each before its deadline.",
    empty: "There is nothing to review.",
  },
  history: {
    kind: "",
    title: "History",
    about: "What was decided, by whom and why. The latest is first.",
    empty: "Nothing has been decided yet.",
  },
};

/**
 * @param {HTMLElement} row
 * @param {Approval} approval
 */
function drawRow(row, approval) {
  const isPending = approval.state === "pending";
  const link = /** @type {HTMLElement} */ (row.firstChild);

  row.classList.toggle("settled", !isPending);
  fill(
    link,
    make("code", {}, approval.summary),
    make(
      "span",
      "about",
      make("span", {}, approval.sandbox.name, approval.decided_by && ` · ${approval.decided_by}`),
      isPending && !approval.overdue ? clock(approval.expires, "deadline") : statePill(approval),
    ),
  );
}

/** @implements {View} */
export class Desk {
  element;
  #name;
  #context;
  #list;
  #pane = make("div", "pane");
  #footer = make("div", "list-footer");
  #selected = "";
  /** @type {ApprovalCard | undefined} */
  #card;

  keys = {
    j: () => this.#step(1),
    k: () => this.#step(-1),
    a: () => this.#card?.decide("approve"),
    d: () => this.#card?.decide("deny"),
    c: () => this.#clear(),
    o: () => moveFocus("#asked", 0),
  };

  /**
   * @param {keyof typeof SHELVES} name
   * @param {Context} context
   */
  constructor(name, context) {
    const { title, about, kind } = SHELVES[name];
    const rows = make("ul", "requests");
    /** @param {Approval} approval */
    const makeRow = ({ id }) => make("li", {}, make("a", { href: path`#/${name}/${id}` }));

    this.#name = name;
    this.#context = context;
    this.#list = new SteadyList(rows, makeRow, drawRow);
    this.element = make(
      "div",
      `view ${name}`,
      viewHeader(title, about),
      make(
        "div",
        "desk",
        make("nav", { class: "card list", "aria-label": title }, rows, this.#footer),
        this.#pane,
      ),
    );

    this.select(context.reference);
    if (kind) {
      context.queue.addEventListener("change", () => this.#sync(), { signal: context.signal });
      this.#sync();
    } else {
      this.#loadHistory();
    }
  }

  /** @param {string} id */
  async select(id) {
    const { caller, signal } = this.#context;

    // The old card goes at once, so that no key can decide on it for the new one.
    this.#selected = id;
    this.#card = undefined;
    this.element.classList.toggle("has-selection", id !== "");
    fill(this.#pane, !id && make("p", "empty hint-pane", "Choose a request, or press j."));
    this.#markSelected();
    if (!id) return;

    try {
      /** @type {Approval} */
      const approval = await call(path`approvals/${id}`, { signal });
      if (this.#selected !== id) return;
      if (this.#name === "approvals" && approval.kind === "review") {
        location.replace(path`#/reviews/${id}`);
        return;
      }

      this.#card = new ApprovalCard(approval, caller, (decided) => this.#take(decided));
      fill(this.#pane, this.#wayBack(), this.#card.element);
    } catch (error) {
      if (this.#selected === id) fill(this.#pane, this.#wayBack(), notice("bad", explain(error)));
    }
  }

  #wayBack() {
    return make("a", { class: "back", href: `#/${this.#name}` }, `← ${SHELVES[this.#name].title}`);
  }

  #markSelected() {
    for (const [id, { row }] of this.#list.entries) {
      row.firstElementChild?.setAttribute("aria-current", String(id === this.#selected));
    }
  }

  /** @param {number} step */
  #step(step) {
    const ids = [...this.#list.entries.keys()];
    const place = ids.indexOf(this.#selected);
    const next = this.#list.entries.get(ids[place < 0 ? 0 : place + step]);
    if (!next) return;

    next.row.querySelector("a")?.focus();
    history.replaceState(null, "", path`#/${this.#name}/${next.item.id}`);
    this.select(next.item.id);
  }

  /** @param {Approval} approval */
  #take(approval) {
    const known = this.#list.entries.get(approval.id)?.item;
    const isStale = known && known.state !== "pending" && approval.state === "pending";
    const isWelcome = approval.state === "pending" && this.#list.entries.size < MOST_ROWS;

    if (known ? !isStale : isWelcome) this.#list.put({ ...approval, details: undefined });
    if (this.#card?.approval.id === approval.id) this.#card.update(approval);
  }

  /** What has left the queue keeps its row, and is asked for once to learn how it ended. */
  async #sync() {
    const pending = this.#context.queue.pending[SHELVES[this.#name].kind];
    if (!pending) return;

    const listed = new Set(pending.map(({ id }) => id));
    for (const approval of pending) this.#take(approval);
    this.#markSelected();
    this.#drawFooter(pending.length === QUEUE_PAGE);

    const unknown = this.#list
      .items()
      .filter(({ id, state }) => state === "pending" && !listed.has(id));
    const open = this.#card?.approval;
    if (
      open &&
      !listed.has(open.id) &&
      ["pending", "approved"].includes(open.state) &&
      !open.used
    ) {
      unknown.push(open);
    }

    for (const approval of unknown) {
      const { signal } = this.#context;
      this.#take(
        await call(path`approvals/${approval.id}`, { signal }).catch((error) =>
          error.status === 404 ? { ...approval, state: "gone" } : approval,
        ),
      );
    }
  }

  /** @param {boolean} hasMore */
  #drawFooter(hasMore) {
    const items = this.#list.items();
    const isCrowded = hasMore || items.length === MOST_ROWS;
    const hasSettled = items.some(({ state }) => state !== "pending");
    const shown = String([items.length === 0, isCrowded, hasSettled]);

    if (this.#footer.dataset.shown === shown) return;
    this.#footer.dataset.shown = shown;

    // Rows leave only when the person says so.
    fill(
      this.#footer,
      items.length === 0 && make("p", "empty", SHELVES[this.#name].empty),
      isCrowded && make("p", "faint small", "More are waiting. These are the oldest."),
      hasSettled &&
        button("Clear the decided ones", { class: "link", "aria-keyshortcuts": "c" }, () =>
          this.#clear(),
        ),
    );
  }

  #clear() {
    if (!SHELVES[this.#name].kind) return;

    const pending = this.#context.queue.pending[SHELVES[this.#name].kind] ?? [];
    this.#list.drop(({ state }) => state !== "pending");
    this.#drawFooter(pending.length === QUEUE_PAGE);
  }

  async #loadHistory() {
    const last = this.#list.items().at(-1);
    const after = last ? path`&after=${last.id}` : "";

    try {
      /** @type {Approval[]} */
      const page = await call(`approvals?state=decided&newest=true&limit=${QUEUE_PAGE}${after}`, {
        signal: this.#context.signal,
      });

      for (const approval of page) this.#list.put(approval);
      this.#markSelected();
      fill(
        this.#footer,
        this.#list.entries.size === 0 && make("p", "empty", SHELVES.history.empty),
        page.length === QUEUE_PAGE && button("Show older ones", "link", () => this.#loadHistory()),
      );
    } catch (error) {
      fill(this.#footer, notice("bad", explain(error)));
    }
  }
}
