/** When things happened: a lane for each kind, and a track for each step of the tree. */

import { make } from "./dom.js";
import { duration, plural } from "./words.js";

/** @import { Step, Story } from "./story.js" */

const AXIS_MARKS = [0, 0.25, 0.5, 0.75, 1];
const LOWEST_BAR = 0.3;

/**
 * @param {Story} story
 * @param {HTMLElement} element
 * @param {number} from
 * @param {number} until
 */
function position(story, element, from, until) {
  /** @param {number} time */
  const share = (time) =>
    Math.min(Math.max((time - story.time) / (story.until - story.time || 1), 0), 1);

  element.style.left = `${share(from) * 100}%`;
  element.style.width = `${(share(until) - share(from)) * 100}%`;
  return element;
}

/**
 * @param {Story} story
 * @param {Step} step
 */
export function track(story, step) {
  const title = `+${duration(step.time - story.time)}, for ${duration(step.until - step.time)}`;

  return make("span", { class: "track", title }, position(story, make("i"), step.time, step.until));
}

/**
 * @param {Story} story
 * @param {string} name
 * @param {number[]} counts
 */
function lane(story, name, counts) {
  const { start, step } = story.timeline;
  const highest = Math.max(...counts);

  const bars = counts.map((count, index) => {
    if (count === 0) return null;

    const time = start + index * step;
    const title = `${plural(count, "event")} at +${duration(Math.max(time - story.time, 0))}`;
    const bar = make("i", { title });
    bar.style.height = `${(LOWEST_BAR + ((1 - LOWEST_BAR) * count) / highest) * 100}%`;
    return position(story, bar, time, time + step);
  });

  const total = counts.reduce((sum, count) => sum + count, 0);
  const first = Math.max(start + counts.findIndex(Boolean) * step - story.time, 0);
  const label = `${name}: ${plural(total, "event")}, the first after ${duration(first)}`;
  return make(
    "div",
    { class: `lane ${name}`, role: "img", "aria-label": label },
    make("span", "lane-name", name),
    make("span", "bars", bars),
  );
}

/** @param {Story} story */
export function timeline(story) {
  const lanes = Object.entries(story.timeline.lanes)
    .filter(([, counts]) => counts.some(Boolean))
    .map(([name, counts]) => lane(story, name, counts));
  const marks = AXIS_MARKS.map((share) =>
    make("span", {}, duration(share * (story.until - story.time))),
  );

  return (
    lanes.length > 0 &&
    make(
      "div",
      { class: "timeline", role: "group", "aria-label": "Timeline" },
      lanes,
      make("div", { class: "axis", "aria-hidden": "true" }, marks),
    )
  );
}
