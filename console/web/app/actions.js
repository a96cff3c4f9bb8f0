// Commands that change the fleet, and what the user is told of them.

import { toast } from "../ui/dialog.js";
import { listed } from "../ui/format.js";
import { button, failure, notice } from "../ui/parts.js";
import { mayWrite, request } from "./api.js";

/**
 * A button that only an admin can press.
 * @param {Child} label @param {() => unknown} onclick @param {Record<string, unknown>} [props]
 */
export function adminButton(label, onclick, props = {}) {
  const locked = mayWrite() ? {} : { disabled: true, title: "This token may only read" };
  return button(label, onclick, { ...props, ...locked });
}

/**
 * Sends a command, shows its outcome, and returns whether it succeeded.
 * @param {string} method @param {string} path @param {unknown} body
 * @param {(answer: Api.Changed) => string} done
 */
export async function command(method, path, body, done) {
  try {
    /** @type {Api.Changed} */
    const answer = await request(method, path, body);
    const { behind = [], unreachable = [] } = answer ?? {};
    const words = [
      done(answer),
      behind.length > 0 && ` Not yet followed by ${listed(behind)}.`,
      unreachable.length > 0 && ` Still to hear of it: ${listed(unreachable)}.`,
    ];
    toast(notice(behind.length > 0 ? "warn" : "good", words), behind.length > 0);
    return true;
  } catch (error) {
    toast(failure(error), true);
    return false;
  }
}
