// The controls that move through a simulation's time.

import { h, render } from "../ui/dom.js";
import { dateAndTime } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button, iconButton } from "../ui/parts.js";

/** @import { Happening } from "./story.js" */

/** How long the whole run takes to play, without its halts. */
const PLAY_MS = 30_000;
/** A failover takes seconds of a run of hours, so playing halts at each happening. */
const HALT_MS = { most: 900, inAll: 20_000 };
const STEP_MS = 100;
const SLIDER_STEPS = 1000;

export class Player {
  at = 0;
  #slider = h("input", { type: "range", max: SLIDER_STEPS, value: 0, "aria-label": "Time" });
  #toggle = button(null, () => (this.#timer ? this.seek(this.at) : this.#play()), {
    class: "button primary",
  });
  #clock = h("time");
  #timer = 0;
  #timeline;
  #stops;
  #onMove;

  /** @param {Simulation.Timeline} timeline @param {Happening[]} story @param {() => void} onMove */
  constructor(timeline, story, onMove) {
    this.#timeline = timeline;
    this.#stops = [0, ...story.map((happening) => happening.at), timeline.span_ms];
    this.#onMove = onMove;
    this.#slider.oninput = () =>
      this.seek((this.#slider.valueAsNumber / SLIDER_STEPS) * timeline.span_ms);
    const pins = story
      .filter((happening) => happening.isChange)
      .map(({ at, words, tone }) => {
        const props = {
          class: `pin ${tone}`,
          title: words,
          style: { "--at": at / timeline.span_ms },
        };
        return h(
          "span",
          { ...props, onclick: () => this.seek(at) },
          icon(tone === "bad" ? "cross" : tone === "good" ? "check" : "detour"),
        );
      });
    this.element = h(
      "div",
      "player card",
      h(
        "div",
        "tools",
        iconButton("previous", "Previous happening", () =>
          this.seek(this.#stops.findLast((at) => at < this.at) ?? 0),
        ),
        this.#toggle,
        iconButton("next", "Next happening", () => this.seek(this.#nextStop())),
      ),
      h("div", "track", h("div", { class: "pins", "aria-hidden": true }, pins), this.#slider),
      this.#clock,
    );
  }

  /** Goes to the time `at`, and stops playing. @param {number} at */
  seek(at) {
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.#move(at);
  }

  #nextStop() {
    return this.#stops.find((at) => at > this.at) ?? this.#timeline.span_ms;
  }

  #play() {
    const { span_ms } = this.#timeline;
    if (this.at >= span_ms) this.at = 0;
    const stop = this.#nextStop();
    const at = Math.min(stop, this.at + (span_ms * STEP_MS) / PLAY_MS);
    if (at >= span_ms) return this.seek(span_ms);
    const halt = Math.min(HALT_MS.most, HALT_MS.inAll / this.#stops.length);
    this.#timer = setTimeout(() => this.#play(), at === stop ? halt : STEP_MS);
    this.#move(at);
  }

  /** @param {number} at */
  #move(at) {
    const { start_ms, span_ms } = this.#timeline;
    this.at = Math.max(0, Math.min(at, span_ms));
    const time = `${dateAndTime(start_ms + this.at)} UTC`;
    this.#slider.valueAsNumber = (this.at / span_ms) * SLIDER_STEPS;
    this.#slider.setAttribute("aria-valuetext", time);
    render(this.#clock, time);
    render(this.#toggle, this.#timer ? [icon("pause"), "Pause"] : [icon("play"), "Play"]);
    this.#onMove();
  }
}
