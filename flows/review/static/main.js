// Which screen the address names. All that a screen shows is in the address or on the server.

import { address, linkTo, saveScroll, savedScroll } from "./address.js";
import { get } from "./api.js";
import { auditScreen } from "./audit.js";
import { dialog, failure, fill, h, loading } from "./dom.js";
import { historyScreen } from "./history.js";
import { imagesScreen } from "./images.js";
import { meaningScreen } from "./meaning.js";
import { overviewScreen } from "./overview.js";
import { questionsScreen } from "./questions.js";
import { mistakesScreen, suggestionsScreen } from "./suggestions.js";

const SCREENS = {
  class: imagesScreen,
  search: imagesScreen,
  meaning: meaningScreen,
  questions: questionsScreen,
  suggestions: suggestionsScreen,
  mistakes: mistakesScreen,
  audit: auditScreen,
  history: historyScreen,
};
const SCROLL_PAUSE = 80; // milliseconds; a browser limits how often the history may be written
const KEYS = {
  "1 2 3 4, Q W E R, A S D F": "Mark an image of a screenful as wrong. With Shift, skip it.",
  "Enter, B": "Confirm the screenful, or go back one.",
  "K, D, M": "Keep, drop or move the open image or the selected ones.",
  "← →": "Open the previous image or the next.",
  Esc: "Close, or clear the selection.",
};

let drawn = null;
let version = null;
let scrollTimer;

async function show() {
  const { name, query } = address();
  const scroll = savedScroll();
  drawn = null;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.screen === name ? "page" : null;
  }
  document.body.append(document.getElementById("toast"));
  for (const open of document.querySelectorAll("dialog")) open.remove();
  document.activeElement.blur();
  const screen = h("div", {}, loading());
  fill(document.querySelector("main"), screen);
  try {
    const run = await get("overview");
    version = run.version;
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

/** Another tab or a command may have changed the verdicts. A screenful keeps its marks. */
async function followOthers() {
  const now = await get("version").catch(() => version);
  if (now !== version && drawn && !document.querySelector(".sheet, dialog, .field")) show();
}

function showKeys(event) {
  if (event.key !== "?" || event.target.matches("input") || document.querySelector(".keys")) return;
  const line = ([keys, meaning]) => h("tr", {}, h("td", {}, h("b", {}, keys)), h("td", {}, meaning));
  dialog("narrow", h("div.keys", {}, h("h2", {}, "Keys"), h("table", {}, Object.entries(KEYS).map(line))));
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
addEventListener("focus", followOthers);
addEventListener("keydown", showKeys);
addEventListener("scroll", onScroll);
addEventListener("click", onClick, { capture: true });
document.getElementById("search").onsubmit = search;
show();
