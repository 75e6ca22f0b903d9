// A sheet of like images, which one answer settles.

import { button, count, h, picture } from "./dom.js";

function title({ pairs, words, is_form, is_kept }) {
  const these = `These ${count(pairs.length)} images`;
  if (is_form) return `${these} each look like ${words}. Do they belong?`;
  return `${these} look alike, and ${is_kept ? "are kept" : "are not kept"}. Do they belong?`;
}

/** `actions` are those of a single question. */
export function kindSheet(kind, actions, progress) {
  const figure = (item) => h("figure", {}, picture(item), h("figcaption", {}, item.label));
  const doubt = !kind.is_form && kind.words && `The doubt about most of them: ${kind.words}. `;
  return h(
    "div.panel.kind",
    {},
    h("h1", {}, title(kind)),
    h("p.soft", {}, doubt, "Each has its class under it. Skip if some belong and some do not."),
    h(
      "div.row.answers",
      {},
      button("Yes, all", actions.yes, { key: "Y", kind: "keep" }),
      button("No, none", actions.no, { key: "N", kind: "drop" }),
      button("Skip", actions.skip, { key: "S" }),
      button("Back", actions.back, { key: "B" }),
    ),
    h("div.sheet", {}, kind.pairs.map(figure)),
    h("div.row.spread.progress", {}, h("div", {}, progress), h("a", { href: "#/questions?single" }, "Go on to single images")),
  );
}
