// The only way to the coordinator: its public API, with the user's token.

import { parseJson } from "../ui/json.js";

const TOKEN = "fogcep.token";

/** Fires `answered` or `silent` after each request, and `refused` if the token is not valid. */
export const connection = new EventTarget();

export const session = {
  /** @type {Api.Identity | undefined} */
  identity: undefined,
  /** Whether `fogcep demo` serves the page, which can then kill and revive nodes. */
  isDemo: false,
};

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return sessionStorage.getItem(TOKEN) !== null;
}

/** The token lasts as long as the tab. @param {string | null} token */
export function setToken(token) {
  if (token === null) sessionStorage.removeItem(TOKEN);
  else sessionStorage.setItem(TOKEN, token);
}

export function mayWrite() {
  return session.identity?.role === "admin";
}

/** A path with each inserted name as one segment. @param {TemplateStringsArray} parts @param {(string | number)[]} names */
export function at(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** Builds a query string without the empty values. @param {Record<string, string | number | null | undefined>} values */
export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value || value === 0);
  return given.length
    ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`
    : "";
}

/** @param {string} path @param {AbortSignal} [signal] */
export function get(path, signal) {
  return request("GET", path, undefined, signal);
}

/**
 * @param {string} method @param {string} path The path is relative, so that a proxy may add a prefix.
 * @param {unknown} [body] @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function request(method, path, body, signal) {
  const [headers, token] = [new Headers(), sessionStorage.getItem(TOKEN)];
  if (token !== null) headers.set("Authorization", `Bearer ${token}`);
  if (body !== undefined) headers.set("Content-Type", "application/json");
  let response;
  let text;
  try {
    response = await fetch(path, {
      method,
      headers,
      signal,
      cache: "no-store",
      body: JSON.stringify(body),
    });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    connection.dispatchEvent(new Event("silent"));
    throw new ApiError(0, "the coordinator does not answer");
  }
  session.isDemo = response.headers.has("Fogcep-Demo");
  connection.dispatchEvent(new Event(response.status === 401 ? "refused" : "answered"));
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = isJson ? parseJson(text) : undefined;
  if (response.ok) return answer;
  throw new ApiError(
    response.status,
    answer?.error ?? `the coordinator answered with status ${response.status}`,
  );
}
