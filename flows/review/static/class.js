// One class: its images in a grid, to be narrowed, selected and fixed.
import { get, post } from "./api.js";
import { actionButtons, actionKeys, openDetails } from "./details.js";
import { STATUS, button, count, counted, failure, fill, h, loading, onKeys, percent, picture } from "./dom.js";
import { groupChips, reasonChips, searchBar, statusChips } from "./filters.js";
import { fix, pictured } from "./fixing.js";
import { Grid } from "./grid.js";
import { doubtsOf } from "./overview.js";

const WHOLE = { label: "", status: "", explanation: "", group: null, text: "", search: "words", order: "highest" };

function heading(run, label) {
  const row = run.classes.find(({ name }) => name === label);
  if (!row) return [h("h1", {}, "Rows with no known label"), h("p.soft", {}, "Move a row to give it a class.")];
  const precision = row.expected_precision == null ? "" : ` Expected precision: ${percent(row.expected_precision)}.`;
  return [h("h1", {}, row.name), h("p.soft", {}, row.definition.replace(/\.?$/, "."), precision), doubtsOf(run, row)];
}

class ClassScreen {
  constructor(screen, run, query) {
    this.run = run;
    this.view = { ...WHOLE, ...Object.fromEntries(query), group: query.has("group") ? +query.get("group") : null };
    this.selected = new Map();
    this.head = h("div");
    this.statuses = h("div.row");
    this.groups = h("div.groups");
    this.reasons = h("div.row.reasons");
    this.toolbar = h("div.toolbar.row.spread");
    this.results = h("div.results");
    const search = searchBar(run, this.view, (part) => this.change(part));
    const top = h("div.row.spread", {}, this.statuses, search);
    fill(screen, this.head, top, this.groups, this.reasons, this.toolbar, this.results);
    onKeys(screen, { ...actionKeys((action) => this.actOnChosen(action)), Escape: () => this.deselect() });
  }

  change(part) {
    Object.assign(this.view, part);
    const chosen = Object.entries(this.view).filter(([key, value]) => key === "label" || value !== WHOLE[key]);
    history.replaceState(null, "", `#/class?${new URLSearchParams(chosen)}`);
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
      const asking = [get("overview"), get("class", { label: view.label }), post("images", { view, page: 0 })];
      const [run, facets, first] = await Promise.all(asking);
      if (this.asked !== view) return;
      const change = (part) => this.change(part);
      fill(this.head, heading(run, view.label));
      fill(this.statuses, statusChips(facets, view, change));
      fill(this.groups, groupChips(facets, view, change));
      fill(this.reasons, reasonChips(facets, view, change));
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
    const open = () => this.grid && openDetails(this.grid, place, (action, cards) => this.act(action, cards));
    return h(
      `div.card.${card.status}.${isSelected ? "selected" : ""}`,
      { title: `${STATUS[card.status]}: ${card.explanation}` },
      button(picture(card), (event) => (wantsToSelect(event) ? select(event) : open()), { kind: "open" }),
      button("✓", select, { kind: "check", ariaLabel: "Select", ariaPressed: isSelected }),
      h("span.badge", {}, card.status, " ", card.score?.toFixed(2)),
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
    const buttons = actionButtons((action) => this.actOnChosen(action), this.view.label);
    if (this.selected.size) {
      const clear = button("Clear", () => this.deselect(), { key: "Esc", kind: "plain" });
      fill(this.toolbar, h("div.row", {}, h("b", {}, `${count(this.selected.size)} selected`), clear), h("div.row", {}, buttons));
    } else {
      const hint = this.isRanking() ? "the best fit first. Shift-click selects a range." : "tick some, or act on them all.";
      const canActOnAll = this.grid.total > 0 && !this.isRanking();
      const shown = h("span", {}, h("b", {}, counted(this.grid.total, "image")), this.grid.total > 0 && `: ${hint}`);
      fill(this.toolbar, shown, canActOnAll && h("div.row", {}, buttons));
    }
  }

  actOnChosen(action) {
    if (this.selected.size) this.act(action, [...this.selected.values()]);
    else if (this.grid?.total && !this.isRanking()) this.act(action, null);
  }

  act(action, cards) {
    const request = { action, view: this.view, version: this.grid?.version, pictures: cards?.map(pictured) };
    return fix(this.run, request, () => this.refresh(), cards?.[0].is_copy);
  }
}

export const classScreen = (screen, run, query) => new ClassScreen(screen, run, query).change({});
