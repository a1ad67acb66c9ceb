/** Starts the page that `keyweir story --html` writes. */

import { isShortcut } from "./dom.js";
import { STORY_KEYS, storyView } from "./story.js";

const told = JSON.parse(document.getElementById("story")?.textContent ?? "");

document.querySelector("main")?.append(storyView(told));
document.addEventListener("keydown", (event) => {
  if (!isShortcut(event) || !Object.hasOwn(STORY_KEYS, event.key)) return;

  event.preventDefault();
  STORY_KEYS[event.key]();
});
