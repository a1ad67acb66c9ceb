/** Calls to the agent. The token goes in a header and nowhere else. */

/** @typedef {{name: string, scopes: string[], groups: string[]}} Caller */

const UNAUTHENTICATED = 401;
const PATIENCE = 150_000;

/** Tells of `revoked`, when the agent no longer knows the token. */
export const apiEvents = new EventTarget();

let bearer = "";

export class Refusal extends Error {
  /**
   * @param {number} status 0 if the agent gave none.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @param {string} token */
export function useToken(token) {
  bearer = token;
}

/**
 * @param {Caller} caller
 * @param {string[]} scopes Any one will do.
 */
export function may(caller, scopes) {
  return caller.scopes.some((scope) => scope === "admin" || scopes.includes(scope));
}

/**
 * A path whose variable parts are encoded, so that none can add a segment or a parameter.
 * @param {TemplateStringsArray} fixed
 * @param {(string | number)[]} parts
 */
export function path(fixed, ...parts) {
  return String.raw(fixed, ...parts.map(encodeURIComponent));
}

/**
 * @param {string} target
 * @param {RequestInit} options
 */
async function send(target, options) {
  const response = await fetch(`../v1/${target}`, {
    ...options,
    headers: { Authorization: `Bearer ${bearer}`, ...options.headers },
    credentials: "omit",
    redirect: "error",
  }).catch(() => {
    throw new Refusal(0, "the agent does not answer");
  });
  if (response.ok) return response;

  if (response.status === UNAUTHENTICATED) apiEvents.dispatchEvent(new Event("revoked"));
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `the answer was ${response.status}`);
}

/**
 * @param {string} target Below /v1/.
 * @param {{method?: string, body?: object, signal?: AbortSignal}} options
 * @returns {Promise<any>}
 */
export async function call(target, { method, body, signal } = {}) {
  const response = await send(target, {
    method,
    signal: AbortSignal.any([AbortSignal.timeout(PATIENCE), ...(signal ? [signal] : [])]),
    ...(body && { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } }),
  });

  return response.json().catch(() => {
    throw new Refusal(0, "the agent's answer was cut short");
  });
}

/**
 * Hands over a stream's whole lines as they come. It ends with the stream, and throws if that is cut.
 * @param {string} target
 * @param {AbortSignal} signal
 * @param {(lines: string[]) => void} take Called first with none.
 */
export async function follow(target, signal, take) {
  const { body } = await send(target, { signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let torn = "";

  take([]);
  for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
    const lines = (torn + piece.value).split("\n");
    torn = lines.pop() ?? "";
    take(lines);
  }
}

/**
 * Runs `act` at once, and again so long after each run has ended, until the signal.
 * @param {() => unknown} act It must catch its own errors.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function repeat(act, milliseconds, signal) {
  while (!signal.aborted) {
    await act();
    await new Promise((resume) => setTimeout(resume, milliseconds));
  }
}
