/** The question before a decision. It is about one id, whatever the lists do meanwhile. */

import { call, path } from "./api.js";
import { make } from "./dom.js";
import { announce, ask, notice } from "./parts.js";

/** @import { Approval } from "./queue.js" */

const REASON_LENGTH = 500;

export const VERBS = {
  approval: { approve: "Approve", deny: "Deny" },
  review: { approve: "Accept", deny: "Reject" },
};

const CONSEQUENCES = {
  approval: {
    approve: "It is sent as you saw it.",
    deny: "Nothing of it is sent.",
  },
  review: {
    approve: "It was sent already. This closes its review.",
    deny: "It was sent already. Rejecting it raises a finding, and undoes nothing.",
  },
};

/** @param {Approval} approval */
function grantFields(approval) {
  const time = make("input", {
    placeholder: "such as 10m",
    pattern: "([0-9]+[smhd])+",
    title: "10m, 2h",
  });
  const count = make("input", { type: "number", min: 1, step: 1, placeholder: "such as 5" });
  const rules = approval.rules.map(({ id }) => id).join(", ");

  const element = make(
    "details",
    "grant",
    make("summary", {}, "Also let later requests through"),
    make(
      "p",
      "faint small",
      "Nobody is asked about this sandbox's requests under ",
      make("code", {}, rules),
      " until the time or the count is used up.",
    ),
    make(
      "div",
      "pair",
      make("label", "field", "For a time", time),
      make("label", "field", "For a count, with this one", count),
    ),
  );

  // What is out of sight must not be granted.
  element.addEventListener("toggle", () => {
    if (!element.open) time.value = count.value = "";
  });
  const terms = () => ({ for: time.value || undefined, count: count.valueAsNumber || undefined });
  return { element, terms };
}

/**
 * Each way in which what is sent is more, or other, than what was shown.
 * @param {Approval} approval
 */
function reservations({ details }) {
  return [
    ...(details?.cut.length === 0 ? [] : ["You have seen only a part of it. All of it is sent."]),
    ...(details?.warnings ?? []),
  ];
}

/**
 * @param {Approval} approval
 * @param {"approve" | "deny"} decision
 * @param {(decided: Approval) => void} done
 */
export function decide(approval, decision, done) {
  const verb = VERBS[approval.kind][decision];
  const reason = make("input", { maxlength: REASON_LENGTH, autofocus: true });
  const lets = decision === "approve" && approval.kind === "approval";
  const grant = lets ? grantFields(approval) : undefined;
  const warnings = lets ? reservations(approval).map((text) => notice("warn", text)) : [];

  const act = async () => {
    const body = { reason: reason.value.trim() || undefined, ...grant?.terms() };
    const target = path`approvals/${approval.id}/${decision}`;
    const decided = await call(target, { method: "POST", body });

    announce(`${decided.state}: ${decided.summary}`);
    done(decided);
  };

  ask({
    title: `${verb} this request of ${approval.sandbox.name}?`,
    content: [
      make("pre", {}, approval.summary),
      ...warnings,
      warnings.length === 0 && make("p", "faint", CONSEQUENCES[approval.kind][decision]),
      make("label", "field", "Reason, for the record (optional)", reason),
      grant?.element,
    ],
    answer: { label: verb, tone: decision === "approve" ? "good" : "bad", act },
  });
}
