"use strict";
const marks = new Map(); // by image and class, since an image may stand in several classes
const chooser = document.getElementById("new-label");
let unsaved = false;

function mark(card, action, newLabel) {
  const { id, label } = card.dataset;
  const key = JSON.stringify([id, label]);
  if (action) marks.set(key, { id, label, action, newLabel });
  else marks.delete(key);
  card.toggleAttribute("data-action", Boolean(action));
  for (const button of card.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.className === action);
  }
  card.querySelector("button.relabel").textContent = newLabel ? `→ ${newLabel}` : "relabel";
  unsaved = marks.size > 0;
  document.getElementById("corrections").hidden = !unsaved;
  document.getElementById("tally").textContent = `${marks.size} correction${marks.size === 1 ? "" : "s"}`;
}

document.addEventListener("click", ({ target }) => {
  const card = target.closest("article");
  if (!card || target.tagName !== "BUTTON") return;
  chooser.hidden = true;
  if (target.getAttribute("aria-pressed") === "true") return mark(card, null);
  if (target.className !== "relabel") return mark(card, target.className);
  target.after(chooser);
  chooser.value = "";
  chooser.hidden = false;
  chooser.focus();
});

chooser.addEventListener("change", () => {
  chooser.hidden = true;
  if (chooser.value) mark(chooser.closest("article"), "relabel", chooser.value);
});

function rows({ id, label, action, newLabel }) {
  if (action !== "relabel") return [[id, action, label]];
  // In multi-label data the image's other labels stand.
  if (chooser.hasAttribute("data-multi-label")) return [[id, "drop", label], [id, "keep", newLabel]];
  return [[id, "relabel", newLabel]];
}

// An apostrophe keeps a spreadsheet from running the cell as a formula.
const cell = (text) => `"${(/^[' ]*[=+\-@\t\r\n]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;

document.getElementById("save").addEventListener("click", () => {
  const lines = [["id", "action", "label"], ...[...marks.values()].flatMap(rows)];
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines.map((line) => `${line.map(cell)}\r\n`), { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  unsaved = false;
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
addEventListener("hashchange", () => {
  const target = document.getElementById(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView();
});

document.getElementById("find")?.addEventListener("input", ({ target }) => {
  for (const part of document.querySelectorAll("[data-name]")) {
    part.hidden = !part.dataset.name.toLowerCase().includes(target.value.toLowerCase());
  }
});
