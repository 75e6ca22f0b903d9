// One image, large, with all that the run knows of it.
import { get } from "./api.js";
import { STATUS, button, dialog, failure, fill, h, loading, onKeys, percent, picture } from "./dom.js";

function chances(title, lines) {
  const line = ({ name, text, chance }) =>
    h(
      "tr",
      {},
      h("td", {}, h("b", {}, name), " ", h("span.soft", {}, text)),
      h("td.number", {}, chance == null ? "abstains" : percent(chance)),
    );
  return lines.length > 0 && [h("h3", {}, title), h("table.witnesses", {}, lines.map(line))];
}

function related(title, items) {
  const figure = (item) =>
    h(`figure.${item.verdict}`, { title: `${item.id}: ${item.labels.join(", ") || item.explanation}` }, picture(item));
  return items.length > 0 && [h("h3", {}, title), h("div.strip", {}, items.map(figure))];
}

async function fillFacts(facts, card) {
  try {
    const known = await get("details", { id: card.id, label: card.label });
    fill(
      facts,
      card.status !== "keep" && known.kept_as.length > 0 && h("p", {}, `It is kept as ${known.kept_as.join(", ")}.`),
      !known.witnesses.length && h("p.soft", {}, "No witness judged it under this class."),
      chances("What the witnesses said", known.witnesses),
      chances("The score before any answer is the product of", known.chances),
      related("Copies", known.copies),
      related("Neighbours", known.neighbors),
    );
  } catch (error) {
    fill(facts, failure(error, () => fillFacts(facts, card)));
  }
}

/** `act` takes an action and some cards. The arrow keys go through the grid. */
export function openDetails(grid, start, act) {
  const body = h("div.columns");
  const box = dialog("details", body);
  let place = start;
  let card;

  async function go(step) {
    const wanted = Math.min(Math.max(place + step, 0), grid.total - 1);
    place = wanted;
    const found = await grid.card(wanted);
    if (!found || place !== wanted) return;
    card = found;
    const facts = h("div", {}, loading());
    const score = card.score == null ? "" : `, score ${card.score.toFixed(2)}`;
    fill(
      body,
      h("div.stage", {}, picture(card, 1024)),
      h(
        "div",
        {},
        h(
          "div.row.spread",
          {},
          h(`h2.toned.${card.status}`, {}, STATUS[card.status], score),
          h(
            "div.row",
            {},
            button("←", () => go(-1), { ariaLabel: "Previous" }),
            button("→", () => go(1), { ariaLabel: "Next" }),
            button("×", () => box.close(), { ariaLabel: "Close" }),
          ),
        ),
        h("p", {}, `Why: ${card.explanation}.`),
        h("p.caption", { dir: "auto" }, card.caption || h("i.soft", {}, "It has no caption.")),
        h("p.soft", {}, card.id),
        h("div.row", {}, actionButtons(decide, card.label), card.is_copy && button("Let this copy stay", () => decide("prefer"))),
        facts,
      ),
    );
    fillFacts(facts, card);
  }

  function decide(action) {
    box.close();
    act(action, [card]);
  }
  onKeys(box, { ArrowLeft: () => go(-1), ArrowRight: () => go(1), ...actionKeys(decide) });
  go(0);
}

export function actionButtons(decide, label) {
  return [
    label !== "" && button("Keep", () => decide("keep"), { key: "K", kind: "keep" }),
    button("Drop", () => decide("drop"), { key: "D", kind: "drop" }),
    button("Move", () => decide("relabel"), { key: "M", kind: "relabel" }),
  ];
}

export function actionKeys(decide) {
  return { k: () => decide("keep"), d: () => decide("drop"), m: () => decide("relabel") };
}
