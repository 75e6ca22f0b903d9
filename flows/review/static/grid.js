// A grid of any length. Only the rows in sight exist, and their cards are fetched a page at a time.
import { post } from "./api.js";
import { fill, h, toast } from "./dom.js";

const SPARE_ROWS = 2;
const TALLEST = 8e6; // pixels; a browser cuts off an element that is much taller
const SETTLE = 60; // milliseconds; a page that the scroll bar only flies past is not fetched

export class Grid {
  /** `draw` makes the element for a card and its place. */
  constructor(view, first, draw) {
    Object.assign(this, { view, draw, total: first.total, version: first.version, pageSize: first.page_size });
    this.pages = new Map([[0, Promise.resolve(first.cards)]]);
    this.cards = new Map(first.cards.entries());
    this.drawn = new Map();
    this.rows = h("div.rows");
    this.element = h("div.grid", {}, this.rows);
    const follow = () => (this.element.isConnected ? this.layOut() : removeEventListener("scroll", follow));
    addEventListener("scroll", follow);
    new ResizeObserver(follow).observe(this.element);
  }

  async card(place) {
    const page = Math.floor(place / this.pageSize);
    if (place >= this.total) return undefined;
    if (!this.pages.has(page)) this.pages.set(page, this.fetchPage(page));
    return (await this.pages.get(page))[place % this.pageSize];
  }

  async fetchPage(page) {
    try {
      const { cards } = await post("images", { view: this.view, page });
      cards.forEach((card, offset) => this.cards.set(page * this.pageSize + offset, card));
      this.layOut();
      return cards;
    } catch (error) {
      this.pages.delete(page);
      toast(error.message);
      return [];
    }
  }

  layOut() {
    const { width, top } = this.element.getBoundingClientRect();
    if (!width) return;
    const columns = Math.max(3, Math.floor(width / 150));
    const side = width / columns;
    const fullHeight = Math.ceil(this.total / columns) * side;
    const height = Math.min(fullHeight, TALLEST);
    const scrolled = Math.min(Math.max(0, -top), Math.max(0, height - innerHeight));
    const reached = fullHeight > height ? (scrolled * (fullHeight - innerHeight)) / (height - innerHeight) : scrolled;

    const firstRow = Math.max(0, Math.floor(reached / side) - SPARE_ROWS);
    const start = firstRow * columns;
    const end = Math.min(this.total, (Math.ceil((reached + innerHeight) / side) + SPARE_ROWS) * columns);
    this.element.style.height = `${height}px`;
    this.rows.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    this.rows.style.top = `${firstRow * side - reached + scrolled}px`;
    this.show(Array.from({ length: end - start }, (_, offset) => start + offset));
  }

  show(places) {
    const known = places.filter((place) => this.cards.has(place));
    if (known.length === places.length && String(known) === String([...this.drawn.keys()])) return;
    const element = (place) => this.drawn.get(place) ?? this.draw(this.cards.get(place), place);
    this.drawn = new Map(known.map((place) => [place, element(place)]));
    fill(this.rows, places.map((place) => this.drawn.get(place) ?? h("div.card.waiting")));
    clearTimeout(this.timer);
    const missing = places.filter((place) => !this.cards.has(place));
    this.timer = setTimeout(() => missing.forEach((place) => this.card(place)), SETTLE);
  }

  redraw() {
    this.drawn.clear();
    this.layOut();
  }
}
