// One image, large, with all that the run knows of it.

import { note } from "./address.js";
import { get, post } from "./api.js";
import { STATUS, button, dialog, failure, fill, h, loading, onKeys, picture, stage } from "./dom.js";

function howItWasJudged({ families }) {
  if (!families.length) return null;
  const signed = (odds) => `${odds > 0 ? "+" : ""}${odds.toFixed(1)}`;
  const line = ({ text, odds }) => h("tr", {}, h("td", {}, text), h("td.number", {}, signed(odds)));
  const legend = h("p.soft", {}, "What each adds to the log odds, before any answer. Lower speaks against the label.");
  return h("details", {}, h("summary", {}, "Details"), h("table.families", {}, families.map(line)), legend);
}

/** Each of a photo's labels, with its own way to keep or drop it. */
function labelList(labels, decide) {
  function line({ label, verdict, reason }) {
    const status = { added: "added", maybe_missing: "suggested" }[reason] ?? (verdict === "relabel" ? "keep" : verdict);
    const control = (action, text) => button(text, () => decide(action, label), { kind: action, ariaLabel: `${text} ${label}` });
    const controls = [status !== "keep" && control("keep", "Keep"), status !== "drop" && control("drop", "Drop")];
    return h("tr", {}, h("td", {}, h("b", {}, label)), h(`td.toned.${status}`, {}, STATUS[status]), h("td.number", {}, controls));
  }
  return [h("h3", {}, "Its labels"), h("table.labels", {}, labels.map(line))];
}

class Details {
  /** `screen` has the `grid` that the arrow keys go through. */
  constructor(screen) {
    Object.assign(this, { screen, run: screen.run, body: h("div.columns"), grid: screen.grid, turns: Promise.resolve(), saving: Promise.resolve(true) });
    this.box = dialog("details", this.body);
    this.box.addEventListener("close", () => this.closed());
    const steps = { ArrowLeft: () => this.go(-1), ArrowRight: () => this.go(1) };
    onKeys(this.box, { ...steps, ...actionKeys(this.run, (action) => this.decide(action)) });
  }

  async go(step) {
    const { grid } = this;
    if (this.place === null || !grid?.total) return;
    const place = (this.place = Math.min(Math.max(this.place + step, 0), grid.total - 1));
    const card = await grid.card(place);
    if (card && place === this.place) this.show({ card, place }, true);
  }

  show({ card, place }, replaces = false) {
    Object.assign(this, { card, place });
    note(this.screen.link(card.id), replaces);
    const facts = h("div", {}, loading());
    const step = (text, by, name) => place !== null && button(text, () => this.go(by), { kind: "repeats", ariaLabel: name });
    const close = button("×", () => this.box.close(), { ariaLabel: "Close" });
    const title = [card.label && `${card.label}: `, STATUS[card.status]];
    const decide = (action) => this.decide(action);
    fill(
      this.body,
      stage(card),
      h(
        "div",
        {},
        h("div.row.spread", {}, h(`h2.toned.${card.status}`, {}, title), h("div.row", {}, step("←", -1, "Previous"), step("→", 1, "Next"), close)),
        h("p", {}, card.is_trusted ? "It is one of your trusted photos." : `Why: ${card.explanation}.`),
        h("p.caption", { dir: "auto" }, card.caption || h("i.soft", {}, "It has no caption.")),
        h("p.soft", {}, card.id),
        h("div.row", {}, actionButtons(this.run, card.label, decide), card.is_copy && button("Let this copy stay", () => decide("prefer"))),
        facts,
      ),
    );
    this.fillFacts(facts, card);
  }

  async fillFacts(facts, card) {
    try {
      const known = await get("details", { id: card.id, label: card.label ?? card.kept_as[0] ?? "" });
      const isElsewhere = (card.status !== "keep" || card.label === null) && known.kept_as.length > 0;
      const labels = this.run.multi_label
        ? labelList(known.labels, (action, label) => this.decide(action, label))
        : isElsewhere && h("p", {}, `It is kept as ${known.kept_as.join(", ")}.`);
      fill(facts, labels, this.related("Copies", known.copies), this.related("Similar images", known.neighbors), howItWasJudged(known));
    } catch (error) {
      fill(facts, failure(error, () => this.fillFacts(facts, card)));
    }
  }

  related(title, items) {
    const link = (item) => h("a", { href: this.screen.link(item.id) }, picture(item));
    const figure = (item) => h(`figure.${item.verdict}`, { title: `${item.id}: ${item.labels.join(", ") || item.explanation}` }, link(item));
    return items.length > 0 && [h("h3", {}, title), h("div.strip", {}, items.map(figure))];
  }

  /** Keep and Drop show the next image at once, and are stored in their order. Other actions may ask first. */
  decide(action, label = undefined) {
    this.turns = this.turns.then(async () => {
      if (!this.box.open) return;
      const { card, place } = this;
      const stays = label !== undefined || action === "add" || place === null;
      const answered = { ...card, label: label ?? card.label };
      if (!stays && ["keep", "drop"].includes(action) && !card.is_copy) this.storeLater(action, answered, place);
      else if (!(await this.saving.then(() => this.screen.act(action, [answered], () => {})))) return;
      this.hasAnswered = true;
      if (stays) return this.show({ ...(await post("locate", { view: this.screen.view, id: card.id })), place }, true);
      const next = await this.grid.card(place + 1);
      if (next) this.show({ card: next, place: place + 1 }, true);
      else if (await this.saving) this.box.close();
    });
  }

  /** If one fails, those after it are not sent, and its image is shown again. */
  storeLater(action, card, place) {
    this.saving = this.saving.then(async (isWell) => {
      if (!isWell || (await this.screen.act(action, [card], () => {}))) return isWell;
      this.saving = Promise.resolve(true);
      if (this.box.open) this.show({ card, place }, true);
      return false;
    });
  }

  async closed() {
    note(this.screen.link());
    await this.saving;
    if (this.hasAnswered) this.screen.refresh();
  }
}

/** `found` has a card, and its place in the screen's grid or null. */
export const openDetails = (screen, found) => new Details(screen).show(found);

export function actionButtons(run, label, decide) {
  const named = (text) => (run.multi_label && label ? `${text} ${label}` : text);
  return [
    label !== "" && button(named("Keep"), () => decide("keep"), { key: "K", kind: "keep" }),
    button(named("Drop"), () => decide("drop"), { key: "D", kind: "drop" }),
    button(label === "" ? "Give a class" : "Move", () => decide("relabel"), { key: "M", kind: "relabel" }),
    run.multi_label && button("Add a label", () => decide("add"), { key: "A", kind: "relabel" }),
  ];
}

export function actionKeys(run, decide) {
  const keys = { k: () => decide("keep"), d: () => decide("drop"), m: () => decide("relabel") };
  return run.multi_label ? { ...keys, a: () => decide("add") } : keys;
}
