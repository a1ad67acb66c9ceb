/** Rules that a person has let a sandbox use without asking, and taking that back. */

import { call, may, path, repeat } from "./api.js";
import { button, cells, fill, make, moveFocus, pill, table } from "./dom.js";
import { announce, ask, clock, explain, notice, SteadyList, viewHeader } from "./parts.js";
import { moment, number, plural } from "./words.js";

/**
 * @typedef {{id: string, state: string, sandbox: {id: string, name: string}, rules: string[],
 *   granted_by: string, created: string, expires?: string, count?: number, uses: number}} Grant
 */

const REFRESH = 3000;
const HEADINGS = ["Sandbox", "Rules", "Granted by", "Uses", "Time", "State", "Action"];

/** @param {Grant} grant */
export function grantTerms({ count, expires }) {
  return [count && `for ${plural(count, "request")}`, expires && `until ${moment(expires)}`]
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {Grant} grant
 * @param {(revoked: Grant) => void} done
 */
function revoke(grant, done) {
  const act = async () => {
    done(await call(path`grants/${grant.id}`, { method: "DELETE" }));
    announce("The grant is revoked");
  };

  ask({
    title: `Revoke this grant of ${grant.sandbox.name}?`,
    content: [
      make("pre", {}, grant.rules.join(", ")),
      make("p", "faint", "Its next request under these rules waits for a person."),
    ],
    answer: { label: "Revoke", tone: "bad", act },
  });
}

/**
 * @param {import("./parts.js").Context} context
 * @returns {import("./parts.js").View}
 */
export function grantsView({ caller, signal }) {
  const body = make("tbody");
  const footer = make("div");

  /** @param {Grant} grant */
  const makeRow = (grant) => {
    const { id, sandbox, rules, granted_by } = grant;
    const label = { class: "bad", "aria-label": `Revoke the grant of ${sandbox.name}` };
    const action = button("Revoke…", label, () => revoke(grant, (revoked) => list.put(revoked)));
    const link = make("a", { href: path`#/history/${id}` }, make("code", {}, rules.join(", ")));

    return make(
      "tr",
      {},
      cells(HEADINGS, make("b", {}, sandbox.name), link, granted_by, "", "", "", action),
    );
  };

  /** @type {SteadyList<Grant>} */
  const list = new SteadyList(body, makeRow, (row, { state, uses, count, expires }) => {
    const [usage, time, standing] = [...row.children].slice(HEADINGS.indexOf("Uses"));
    const isActive = state === "active";

    fill(usage, count ? `${number(uses)} of ${number(count)}` : number(uses));
    fill(time, isActive && (expires ? clock(expires, "deadline") : "no limit"));
    fill(standing, pill(state, isActive ? "good" : "plain"));
    row
      .querySelector("button")
      ?.toggleAttribute("disabled", !isActive || !may(caller, ["approve"]));
  });

  const refresh = async () => {
    try {
      /** @type {Grant[]} */
      const grants = await call("grants", { signal });
      const listed = new Set(grants.map(({ id }) => id));
      const ended = list.items().filter(({ id, state }) => state === "active" && !listed.has(id));

      for (const grant of grants) list.put(grant);
      for (const grant of ended) list.put({ ...grant, state: "ended" });
      fill(footer, list.entries.size === 0 && make("p", "empty", "No grant is in force."));
    } catch (error) {
      fill(footer, notice("bad", explain(error)));
    }
  };
  repeat(refresh, REFRESH, signal);

  return {
    element: make(
      "div",
      "view grants",
      viewHeader("Grants", "Under these, a sandbox's requests go without a person being asked."),
      !may(caller, ["approve"]) &&
        notice("plain", "To revoke one, a token needs the scope approve."),
      make("div", "card", table("Grants", HEADINGS, body), footer),
    ),
    keys: {
      j: () => moveFocus("tbody button:enabled", 1),
      k: () => moveFocus("tbody button:enabled", -1),
    },
  };
}
