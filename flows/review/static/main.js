// Which screen the address names. All that a screen shows is in the address or on the server.
import { get } from "./api.js";
import { auditScreen } from "./audit.js";
import { classScreen } from "./class.js";
import { failure, fill, h, loading } from "./dom.js";
import { historyScreen } from "./history.js";
import { overviewScreen } from "./overview.js";
import { questionsScreen } from "./questions.js";

const SCREENS = { class: classScreen, questions: questionsScreen, audit: auditScreen, history: historyScreen };

async function show() {
  const [name, query] = location.hash.slice(2).split(/\?(.*)/s);
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.screen === name ? "page" : null;
  }
  for (const open of document.querySelectorAll("dialog")) open.close();
  document.getElementById("toast").hidden = true;
  document.activeElement.blur();

  const screen = h("div", {}, loading());
  fill(document.querySelector("main"), screen);
  try {
    const run = await get("overview");
    document.getElementById("run-name").textContent = run.name;
    Object.assign(document.getElementById("notice"), { textContent: run.notice, hidden: !run.notice });
    await (SCREENS[name] ?? overviewScreen)(screen, run, new URLSearchParams(query));
  } catch (error) {
    fill(screen, failure(error, show));
  }
}

// The token is in a cookie by now, and would be copied with the address.
history.replaceState(null, "", location.pathname + location.hash);
addEventListener("hashchange", show);
show();
