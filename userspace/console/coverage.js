/** What is enforced or traced for a sandbox, by what, and what that leaves out. */

import { cells, make, pill, table } from "./dom.js";

/**
 * @typedef {object} Area
 * @property {string} level
 * @property {string} [mechanism]
 * @property {string} [amount]
 * @property {string} [excludes]
 * @property {string} [waived]
 */
/** @typedef {Record<string, Area>} Coverage */

const COVERAGE_HEADINGS = ["Area", "Level", "By", "Not covered"];

/** @type {Record<string, string>} */
const LEVEL_TONES = { enforced: "good", traced: "info", partial: "warn" };

/** @param {Area} area */
export function levelPill(area) {
  return pill(area.level, LEVEL_TONES[area.level]);
}

/** @param {Coverage} coverage */
export function coverageTable({ limits, ...areas }) {
  /** @type {[string, Area][]} */
  const all = Object.entries(Object(limits));
  const set = all
    .filter(([, area]) => area.amount)
    .map(([name, area]) => /** @type {const} */ ([`${name} ${area.amount}`, area]));

  const rows = [...Object.entries(areas), ...set].map(([name, area]) =>
    make(
      "tr",
      {},
      make("th", { scope: "row" }, name),
      cells(
        COVERAGE_HEADINGS.slice(1),
        levelPill(area),
        area.mechanism !== "none" && make("div", "mechanism", area.mechanism),
        [
          area.waived && make("div", "warn", `Waived: ${area.waived}`),
          make("span", "faint", area.excludes),
        ],
      ),
    ),
  );
  return table("Coverage", COVERAGE_HEADINGS, make("tbody", {}, rows));
}
