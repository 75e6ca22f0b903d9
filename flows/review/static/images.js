// The images of a class, of no class or of the whole run: in a grid, to be narrowed, selected and fixed.

import { linkTo, note } from "./address.js";
import { get, post } from "./api.js";
import { actionButtons, actionKeys, openDetails } from "./details.js";
import { STATUS, button, count, counted, failure, fill, h, loading, onKeys, picture, toast } from "./dom.js";
import { flawChips, groupChips, reasonChips, searchBar, statusChips, suggestionChips } from "./filters.js";
import { fix, pictured } from "./fixing.js";
import { Grid } from "./grid.js";
import { doubtsOf, expected } from "./overview.js";
import { regroupingButtons } from "./regrouping.js";

const WHOLE = { label: null, status: "", explanation: "", suggestion: "", flaw: "", group: null, text: "", search: "words", order: "highest" };

function heading(run, label) {
  if (label === null) return h("h1", {}, "The whole run");
  const row = run.classes.find(({ name }) => name === label);
  if (!row) {
    const advice = "Choose a class that they look like, tick those that belong, and give them that class.";
    return [h("h1", {}, "Rows without a label"), h("p.soft", {}, `${count(run.unlabelled.waiting)} are waiting. ${advice}`)];
  }
  const edit = h("a.button", { href: linkTo("meaning", { label }) }, "Say what it means");
  const precision = row.expected_precision != null && [" Expected to be right: ", expected(row.expected_precision), "."];
  return [
    h("div.row.spread", {}, h("h1", {}, row.name), h("div.row", {}, edit, regroupingButtons(run, label))),
    h("p.soft", {}, row.definition.replace(/\.?$/, "."), precision),
    doubtsOf(run, row),
  ];
}

/** What a tile says of its image. A suggestion's score is no promise, so it has none. */
function badge({ status, label, score, kept_as, came_as, suggestion, is_trusted }) {
  if (is_trusted && status === "keep") return `trusted${label ? "" : `: ${kept_as.join(", ")}`}`;
  if (status === "moved" || (label === null && kept_as.length)) return kept_as.join(", ");
  if (status === "unseen") return suggestion ? `${suggestion}?` : "no label";
  if (status === "suggested") return "perhaps";
  if (label === null && came_as.length) return `${came_as.join(", ")}: ${status}`;
  return label && score != null ? `${status} ${score.toFixed(2)}` : status;
}

class ImagesScreen {
  constructor(screen, run, query) {
    const { image, ...filters } = Object.fromEntries(query);
    this.run = run;
    this.view = { ...WHOLE, ...filters, group: query.has("group") ? +query.get("group") : null };
    this.selected = new Map();
    this.head = h("div");
    this.statuses = h("div.row");
    this.groups = h("div.groups");
    this.reasons = h("div.row.reasons");
    this.toolbar = h("div.toolbar.row.spread");
    this.results = h("div.results", {}, loading());
    const search = searchBar(run, this.view, (part) => this.change(part));
    const top = h("div.row.spread", {}, this.statuses, search);
    fill(screen, this.head, top, this.groups, this.reasons, this.toolbar, this.results);
    onKeys(screen, { ...actionKeys(run, (action) => this.actOnChosen(action)), Escape: () => this.deselect() });
  }

  /** The address of this view, with an image open or none. */
  link(image = null) {
    const chosen = Object.entries(this.view).filter(([key, value]) => value !== WHOLE[key]);
    return linkTo(this.view.label === null ? "search" : "class", { ...Object.fromEntries(chosen), image });
  }

  async start(image) {
    await this.refresh();
    if (!image || !this.grid || !this.results.isConnected) return;
    await post("locate", { view: this.view, id: image }).then((found) => openDetails(this, found), (error) => toast(error.message));
  }

  change(part) {
    Object.assign(this.view, part);
    note(this.link());
    const slow = this.isRanking() && "Looking at the images. The first search loads the model.";
    fill(this.results, loading(slow || undefined));
    return this.refresh();
  }

  /** A description orders the images, and leaves none out. */
  isRanking() {
    return this.view.search === "description" && this.view.text !== "";
  }

  async refresh() {
    const view = (this.asked = { ...this.view });
    this.grid = null;
    fill(this.toolbar);
    try {
      const asking = [get("overview"), post("facets", view), post("images", { view, page: 0 })];
      const [run, facets, first] = await Promise.all(asking);
      if (this.asked !== view) return;
      const change = (part) => this.change(part);
      fill(this.head, heading(run, view.label));
      fill(this.statuses, statusChips(facets, view, change));
      fill(this.groups, groupChips(facets, view, change), suggestionChips(facets, view, change));
      fill(this.reasons, reasonChips(facets, view, change), flawChips(facets, view, change));
      const scrolled = scrollY;
      this.grid = new Grid(view, first, (card, place) => this.drawCard(card, place));
      fill(this.results, first.total ? this.grid.element : h("p.state", {}, "No image matches."));
      this.deselect();
      scrollTo(0, scrolled);
    } catch (error) {
      if (this.asked === view) fill(this.results, failure(error, () => this.refresh()));
    }
  }

  drawCard(card, place) {
    const isSelected = this.selected.has(place);
    const select = (event) => this.select(place, event.shiftKey);
    const wantsToSelect = (event) => this.selected.size || event.shiftKey || event.ctrlKey || event.metaKey;
    const open = () => this.grid && openDetails(this, { card, place });
    return h(
      `div.card.${card.status}.${isSelected ? "selected" : ""}`,
      { title: `${STATUS[card.status]}: ${card.explanation}` },
      button(picture(card), (event) => (wantsToSelect(event) ? select(event) : open()), { kind: "open" }),
      button("✓", select, { kind: "check.repeats", ariaLabel: "Select", ariaPressed: isSelected }),
      h("span.badge", {}, badge(card)),
    );
  }

  async select(place, isRange) {
    const grid = this.grid;
    if (!grid) return;
    const from = isRange && this.selected.size ? this.lastSelected : place;
    this.lastSelected = place;
    if (isRange || !this.selected.delete(place)) {
      for (let at = Math.min(from, place); at <= Math.max(from, place); at++) {
        const card = await grid.card(at);
        if (card && grid === this.grid) this.selected.set(at, card);
      }
    }
    this.drawSelection();
  }

  deselect() {
    this.selected.clear();
    this.drawSelection();
  }

  drawSelection() {
    if (!this.grid) return;
    this.grid.redraw();
    const buttons = actionButtons(this.run, this.view.label, (action) => this.actOnChosen(action));
    if (this.selected.size) {
      const clear = button("Clear", () => this.deselect(), { key: "Esc", kind: "plain" });
      fill(this.toolbar, h("div.row", {}, h("b", {}, `${count(this.selected.size)} selected`), clear), h("div.row", {}, buttons));
    } else {
      const hint = this.isRanking() ? "all of them, ranked by how well they fit." : this.view.text ? "only those that have these words." : "tick some, or act on them all.";
      const canActOnAll = this.grid.total > 0 && !this.isRanking();
      const shown = h("span", {}, h("b", {}, counted(this.grid.total, "image")), this.grid.total > 0 && `: ${hint}`);
      fill(this.toolbar, shown, canActOnAll && h("div.row", {}, buttons));
    }
  }

  actOnChosen(action) {
    if (this.selected.size) this.act(action, [...this.selected.values()]);
    else if (this.grid?.total && !this.isRanking()) this.act(action, null);
  }

  act(action, cards, refresh = () => this.refresh()) {
    const request = { action, to: this.view.suggestion, view: this.view, version: this.grid?.version, pictures: cards?.map(pictured) };
    return fix(this.run, request, refresh, cards?.[0].is_copy);
  }
}

export const imagesScreen = (screen, run, query) => new ImagesScreen(screen, run, query).start(query.get("image"));
