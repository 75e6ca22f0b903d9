// One image beside its class's definition, as the questions and the audit both show it.
import { button, h, picture } from "./dom.js";

/** `actions` has `yes`, `no`, `skip`, `back` and perhaps `move`. */
export function question(run, item, actions, progress) {
  const { definition } = run.classes.find(({ name }) => name === item.label);
  return h(
    "div.panel.columns.question",
    {},
    h("div.stage", {}, picture(item, 1024)),
    h(
      "div",
      {},
      h("p.soft", {}, "Does this image belong to the class"),
      h("h1", {}, item.label),
      h("p.definition", {}, definition),
      item.caption && h("p.caption.soft", { dir: "auto" }, `Its caption: ${item.caption}`),
      h(
        "div.row.answers",
        {},
        button("Yes", actions.yes, { key: "Y", kind: "keep" }),
        button("No", actions.no, { key: "N", kind: "drop" }),
      ),
      h(
        "div.row",
        {},
        button("Back", actions.back, { key: "B" }),
        button("Skip", actions.skip, { key: "S" }),
        actions.move && button("Another class", actions.move, { key: "M" }),
      ),
      h("div.progress", {}, progress),
    ),
  );
}

export function questionKeys({ yes, no, skip, back, move }) {
  return { y: yes, k: yes, n: no, d: no, s: skip, b: back, Backspace: back, m: move };
}

/** Have the browser fetch the next images while the person looks at this one. */
export function preload(items) {
  items.slice(0, 3).forEach((item) => picture(item, 1024));
}
