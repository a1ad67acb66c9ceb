/** Signing in. The token lasts as long as the tab, and an open tab hands it to a new one. */

import { call, Refusal, useToken } from "./api.js";
import { fill, make } from "./dom.js";
import { explain, notice } from "./parts.js";

/** @import { Caller } from "./api.js" */

const STORED = "keyweir.token";
const SENDABLE = /^[!-~]+$/;
const UNAUTHENTICATED = 401;

// Only pages of this origin hear it. So a link in a chat message needs no second sign-in.
const tabs = new BroadcastChannel("keyweir.session");

/** @param {() => void} onSignOut For when another tab signs out. */
export function listenToTabs(onSignOut) {
  tabs.addEventListener("message", ({ data }) => {
    const token = sessionStorage.getItem(STORED);

    if (token && data.kind === "ask") tabs.postMessage({ kind: "token", token });
    if (token && data.kind === "sign-out") onSignOut();
  });
}

export function forgetToken() {
  sessionStorage.removeItem(STORED);
  useToken("");
}

export function signOutOtherTabs() {
  tabs.postMessage({ kind: "sign-out" });
}

/**
 * @param {string} token
 * @returns {Promise<Caller>}
 */
async function tryToken(token) {
  if (!SENDABLE.test(token)) throw new Error("a token has no spaces, and is plain ASCII");

  useToken(token);
  const caller = await call("caller");
  sessionStorage.setItem(STORED, token);
  return caller;
}

/**
 * @param {HTMLInputElement} field
 * @param {HTMLElement} trouble
 */
function signInForm(field, trouble) {
  return make(
    "form",
    "card sign-in",
    make("div", "brand", make("img", { src: "icon.svg", alt: "" }), "keyweir"),
    make("div", "heading", make("h1", {}, "Sign in"), make("p", "faint", `to ${location.host}`)),
    make("label", "field", "Token", field),
    trouble,
    make("button", "solid info", "Sign in"),
    make("p", "faint small", "Use one of this node's tokens. It is kept until you close the tab."),
  );
}

/**
 * Shows the form until there is a token that the agent knows.
 * @param {HTMLElement} root
 * @param {string} why What ended the last session, if anything did.
 * @returns {Promise<Caller>}
 */
export function signIn(root, why) {
  const field = make("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const trouble = make("div", {}, why && notice("warn", why));
  const form = signInForm(field, trouble);
  const waiting = new AbortController();
  const stored = sessionStorage.getItem(STORED);

  const show = () => {
    if (!form.isConnected) fill(root, make("main", "door", form));
    field.select();
    field.focus();
  };

  return new Promise((resolve) => {
    /** @param {string} token */
    const attempt = (token) =>
      tryToken(token).then(
        (caller) => {
          waiting.abort();
          resolve(caller);
        },
        (error) => {
          const isWrong = error instanceof Refusal && error.status === UNAUTHENTICATED;
          if (isWrong) forgetToken();
          fill(trouble, notice("bad", isWrong ? "This node has no such token." : explain(error)));
          show();
        },
      );

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      attempt(field.value.trim());
    });
    tabs.addEventListener("message", ({ data }) => data.kind === "token" && attempt(data.token), {
      signal: waiting.signal,
    });

    if (stored) {
      attempt(stored);
      return;
    }
    show();
    if (!why) tabs.postMessage({ kind: "ask" });
  });
}
