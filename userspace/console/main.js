/** The console's frame: who is signed in, which view the address names, and the keys. */

import { apiEvents, call, may, repeat } from "./api.js";
import { Desk } from "./desk.js";
import { button, fill, isShortcut, make } from "./dom.js";
import { Events } from "./events.js";
import { grantsView } from "./grants.js";
import { announce, ask, explain, notice, tickClocks, viewHeader } from "./parts.js";
import { Queue } from "./queue.js";
import { sandboxesView, sandboxStoryView } from "./sandboxes.js";
import { forgetToken, listenToTabs, signIn, signOutOtherTabs } from "./session.js";

/** @import { Caller } from "./api.js" */
/** @import { Context, View } from "./parts.js" */

const REFRESH = 2000;
const TICK = 1000;
const DESK_SCOPES = ["approve", "read"];

/**
 * @type {{name: string, title: string, scopes: string[], open: (context: Context) => View,
 *   counts?: string, under?: string}[]}
 */
const PAGES = [
  {
    name: "approvals",
    title: "Approvals",
    scopes: DESK_SCOPES,
    counts: "approval",
    open: (context) => new Desk("approvals", context),
  },
  {
    name: "reviews",
    title: "Reviews",
    scopes: DESK_SCOPES,
    counts: "review",
    open: (context) => new Desk("reviews", context),
  },
  {
    name: "history",
    title: "History",
    scopes: DESK_SCOPES,
    open: (context) => new Desk("history", context),
  },
  { name: "grants", title: "Grants", scopes: DESK_SCOPES, open: grantsView },
  { name: "sandboxes", title: "Sandboxes", scopes: ["sandboxes", "read"], open: sandboxesView },
  { name: "events", title: "Events", scopes: ["read"], open: (context) => new Events(context) },
  { name: "story", title: "Story", scopes: ["read"], under: "sandboxes", open: sandboxStoryView },
];
const TABS = PAGES.filter(({ under }) => !under);

const SHORTCUTS = [
  [`1 to ${TABS.length}`, "Go to a tab"],
  ["j, k", "Next and previous row"],
  ["o", "Go into the chosen request"],
  ["a, d", "Approve or deny it; Enter confirms, Escape cancels"],
  ["c", "Clear the decided requests from the list"],
  ["/", "Filter; Escape leaves the field"],
  ["p", "Pause or resume the events"],
  ["n, p", "Next and previous denial of a story"],
  ["?", "This list"],
];
const KEYS_OFF = "keyweir.shortcuts-off";

function showShortcuts() {
  const isOn = make("input", { type: "checkbox", checked: !localStorage.getItem(KEYS_OFF) });
  const rows = SHORTCUTS.map(([keys, does]) =>
    make("div", {}, make("dt", {}, make("kbd", {}, keys)), make("dd", {}, does)),
  );

  isOn.addEventListener("change", () => localStorage.setItem(KEYS_OFF, isOn.checked ? "" : "yes"));
  ask({
    title: "Keys",
    content: [make("dl", "shortcuts", rows), make("label", "check", isOn, "Use these keys")],
  });
}

/**
 * @param {Caller} caller
 * @param {typeof PAGES[number]} page
 * @returns {View}
 */
function lockedView(caller, { title, scopes }) {
  const why =
    `The token ${caller.name} has the scope ${caller.scopes.join(" and ")}. ` +
    `This page needs ${scopes.join(", ")} or admin.`;

  return { element: make("div", "view locked", viewHeader(title, ""), notice("plain", why)) };
}

function readAddress() {
  const [, name, reference = ""] = location.hash.split("/");

  // No name or id has other characters, and ".." would lead a call elsewhere.
  return { name, reference: /^\w[\w.-]*$/.test(reference) ? reference : "" };
}

class Frame {
  #caller;
  #signal;
  #queue = new Queue();
  #main = make("main", "page");
  #trouble = make("div", { class: "trouble", role: "alert" });
  #links;
  #page = PAGES[0];
  /** @type {View | undefined} */
  #view;
  #viewEnd = new AbortController();

  /**
   * @param {HTMLElement} root
   * @param {Caller} caller
   * @param {AbortSignal} signal Ends with the session.
   * @param {() => void} signOut
   */
  constructor(root, caller, signal, signOut) {
    const about = [...caller.scopes, ...caller.groups.map((group) => `group ${group}`)].join(", ");

    this.#caller = caller;
    this.#signal = signal;
    this.#links = TABS.map(({ name, title, scopes }, index) =>
      make(
        "a",
        {
          href: `#/${name}`,
          class: !may(caller, scopes) && "barred",
          "aria-keyshortcuts": index + 1,
        },
        title,
        make("span", `count ${name}`),
      ),
    );

    fill(
      root,
      make(
        "header",
        "top",
        make("div", "brand", make("img", { src: "icon.svg", alt: "" }), "keyweir"),
        make("nav", { "aria-label": "Pages" }, this.#links),
        make(
          "div",
          "who",
          make(
            "span",
            { title: about },
            make("b", {}, caller.name),
            make("span", "faint", ` on ${location.host}`),
          ),
          button("Keys", { class: "link", "aria-keyshortcuts": "?" }, showShortcuts),
          button("Sign out", "link", signOut),
        ),
      ),
      this.#trouble,
      this.#main,
    );

    addEventListener("hashchange", () => this.#route(), { signal });
    addEventListener("keydown", (event) => this.#takeKey(event), { signal });
    repeat(() => this.#refresh(), REFRESH, signal);
    repeat(tickClocks, TICK, signal);
    this.#route();
  }

  async #refresh() {
    const signal = this.#signal;
    const before = new Set(this.#queue.pending.approval?.map(({ id }) => id));

    try {
      await (may(this.#caller, DESK_SCOPES)
        ? this.#queue.refresh(signal)
        : call("caller", { signal }));
      fill(this.#trouble);
    } catch (error) {
      const text = `${explain(error)} What you see may be out of date. Trying again…`;
      if (this.#trouble.textContent !== text) fill(this.#trouble, text);
    }

    const fresh = this.#queue.pending.approval?.find(({ id }) => !before.has(id));
    if (fresh) announce(`${fresh.sandbox.name} asks for approval`);
    if (!signal.aborted) this.#drawCounts();
  }

  #drawCounts() {
    const waiting = this.#queue.countOf("approval");

    document.title = `${waiting && `(${waiting}) `}${this.#page.title} · keyweir`;
    TABS.forEach(({ counts }, index) => {
      this.#links[index].lastElementChild?.replaceChildren(
        counts ? this.#queue.countOf(counts) : "",
      );
    });
  }

  #route() {
    const { name, reference } = readAddress();
    const caller = this.#caller;
    const page =
      PAGES.find((each) => each.name === name && (reference || !each.under)) ??
      TABS.find(({ scopes }) => may(caller, scopes)) ??
      TABS[0];

    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    if (page === this.#page && this.#view?.select) {
      this.#view.select(reference);
      return;
    }

    this.#viewEnd.abort();
    this.#viewEnd = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#viewEnd.signal]);

    this.#page = page;
    this.#view = may(caller, page.scopes)
      ? page.open({ caller, queue: this.#queue, signal, reference })
      : lockedView(caller, page);
    fill(this.#main, this.#view.element).querySelector("h1")?.focus();

    TABS.forEach((tab, index) => {
      this.#links[index].ariaCurrent = tab.name === (page.under ?? page.name) ? "page" : null;
    });
    this.#drawCounts();
  }

  /**
   * At once, so that the next key is the new view's.
   * @param {string} address
   */
  #go(address) {
    history.pushState(null, "", address);
    this.#route();
  }

  /** @param {KeyboardEvent} event */
  #takeKey(event) {
    if (document.querySelector("dialog[open]")) return;
    if (event.key === "Escape" && event.target instanceof HTMLInputElement) {
      event.preventDefault();
      event.target.blur();
    }
    if (!isShortcut(event) || localStorage.getItem(KEYS_OFF)) return;

    const tab = this.#links[Number(event.key) - 1];
    const act = tab
      ? () => this.#go(tab.hash)
      : { ...this.#view?.keys, "?": showShortcuts }[event.key];
    if (!act) return;

    event.preventDefault();
    act();
  }
}

/** @param {HTMLElement} root */
async function run(root) {
  let session = new AbortController();

  listenToTabs(() => session.abort("You signed out in another tab."));
  apiEvents.addEventListener("revoked", () => session.abort("This node no longer has that token."));

  for (let why = ""; ; why = session.signal.reason) {
    const caller = await signIn(root, why);

    session = new AbortController();
    const { signal } = session;
    new Frame(root, caller, signal, () => {
      signOutOtherTabs();
      session.abort("You have signed out.");
    });

    await new Promise((resume) => signal.addEventListener("abort", resume));
    forgetToken();
    announce("");
    document.title = "keyweir";
  }
}

run(/** @type {HTMLElement} */ (document.getElementById("app")));
