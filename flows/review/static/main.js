// Which screen the address names. All that a screen shows is in the address or on the server.

import { address, linkTo, saveScroll, savedScroll } from "./address.js";
import { get } from "./api.js";
import { auditScreen } from "./audit.js";
import { failure, fill, h, loading } from "./dom.js";
import { historyScreen } from "./history.js";
import { imagesScreen } from "./images.js";
import { meaningScreen } from "./meaning.js";
import { overviewScreen } from "./overview.js";
import { questionsScreen } from "./questions.js";

const SCREENS = {
  class: imagesScreen,
  search: imagesScreen,
  meaning: meaningScreen,
  questions: questionsScreen,
  audit: auditScreen,
  history: historyScreen,
};
const SCROLL_PAUSE = 80; // milliseconds; a browser limits how often the history may be written

let drawn = null;
let scrollTimer;

async function show() {
  const { name, query } = address();
  const scroll = savedScroll();
  drawn = null;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.screen === name ? "page" : null;
  }
  for (const open of document.querySelectorAll("dialog")) open.remove();
  document.getElementById("toast").hidden = true;
  document.activeElement.blur();
  const screen = h("div", {}, loading());
  fill(document.querySelector("main"), screen);
  try {
    const run = await get("overview");
    document.getElementById("run-name").textContent = run.name;
    Object.assign(document.getElementById("notice"), { textContent: run.notice, hidden: !run.notice });
    await (SCREENS[name] ?? overviewScreen)(screen, run, query);
    if (!screen.isConnected) return;
    scrollTo(0, scroll);
    drawn = screen;
  } catch (error) {
    fill(screen, failure(error, show));
  }
}

function onScroll() {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(() => drawn && saveScroll(), SCROLL_PAUSE);
}

/** The second click of a double click may land on a button that the first one brought up. */
function onClick(event) {
  if (drawn) saveScroll();
  if (event.detail < 2 || event.target.closest("input, .repeats")) return;
  event.preventDefault();
  event.stopPropagation();
}

function search(event) {
  event.preventDefault();
  const field = event.target.querySelector("input");
  location.hash = linkTo("search", { text: field.value.trim() });
  field.value = "";
}

// The token is in a cookie by now, and would be copied with the address.
history.replaceState(history.state, "", location.pathname + location.hash);
history.scrollRestoration = "manual";
addEventListener("popstate", show);
addEventListener("scroll", onScroll);
addEventListener("click", onClick, { capture: true });
document.getElementById("search").onsubmit = search;
show();
