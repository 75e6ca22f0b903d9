// The run as a whole, and its classes by their need of attention.
import { linkTo } from "./address.js";
import { count, fill, h, percent } from "./dom.js";

const TILES = { keep: "kept", relabel: "relabelled", review: "for review", drop: "dropped" };
const MOST_ROWS = 300;

/** It is drawn so that no one takes it for a measurement. */
export const expected = (share) => share != null && h("span.expected", { title: "Expected, and not measured" }, `≈${percent(share)}`);

export function doubtsOf(run, row) {
  return row.doubts.map((code) => {
    const { title, advice } = run.doubts[code];
    return h("p.doubt", {}, h("b", {}, title), " ", h("span", {}, advice));
  });
}

function classRow(run, row) {
  const number = (value, kind = "") => h(`td.number.${kind}`, {}, value);
  const parts = Object.keys(TILES).map((verdict) => h(`i.${verdict}`, { style: { flex: row[verdict] } }));
  return h(
    "tr",
    {},
    h("td", {}, h("a", { href: linkTo("class", { label: row.name }) }, row.name), doubtsOf(run, row)),
    number(count(row.images), "wide"),
    number(count(row.keep)),
    number(count(row.relabel), "wide"),
    number(count(row.review), "wide"),
    number(count(row.drop)),
    number(count(row.kept - row.keep), "wide"),
    number(expected(row.expected_precision)),
    h("td.wide", {}, h("div.bar", {}, parts)),
  );
}

function classTable(run) {
  const body = h("tbody");
  const rest = h("p.soft");
  function list(text) {
    const found = run.classes.filter((row) => row.name.toLowerCase().includes(text.toLowerCase()));
    fill(body, found.slice(0, MOST_ROWS).map((row) => classRow(run, row)));
    if (found.length > MOST_ROWS) fill(rest, `Type a name to find any of the other ${count(found.length - MOST_ROWS)}.`);
    else fill(rest, !found.length && "No class has that name.");
  }
  list("");
  const find = h("input", { type: "search", placeholder: "Find a class", ariaLabel: "Find a class" });
  find.oninput = () => list(find.value);
  const heading = h(
    "tr",
    {},
    h("th", {}, "class"),
    h("th.number.wide", {}, run.multi_label ? "tagged" : "came with it"),
    h("th.number", {}, "kept"),
    h("th.number.wide", {}, "moved out"),
    h("th.number.wide", {}, "for review"),
    h("th.number", {}, "dropped"),
    h("th.number.wide", {}, run.multi_label ? "added" : "moved in"),
    h("th.number", {}, "expected to be right"),
    h("th.wide"),
  );
  return [
    h("div.row.spread", {}, h("h2", {}, "Classes, the neediest first"), find),
    run.multi_label && h("p.soft", {}, "The tiles above count photos, and this table counts labels."),
    h("div.panel", {}, h("table.classes", {}, h("thead", {}, heading), body), rest),
  ];
}

function tiles({ verdicts, unlabelled, multi_label }) {
  const tile = (kind, number, words, href) => h(`a.panel.tile.${kind}`, { href }, h("b", {}, count(number)), words);
  const unit = multi_label ? "photos" : "images";
  const byStatus = (status, number) => tile(status, number, `${unit} ${TILES[status]}`, linkTo("search", { status }));
  return [
    byStatus("keep", verdicts.keep + verdicts.relabel),
    byStatus("review", verdicts.review),
    byStatus("drop", verdicts.drop),
    unlabelled.all > 0 && tile("unseen", unlabelled.waiting, "rows wait for a label", linkTo("class", { label: "" })),
  ];
}

export function overviewScreen(screen, run) {
  const expectation =
    run.expected_precision == null
      ? "No label is kept."
      : ["Of the kept labels, ", expected(run.expected_precision), " are expected to be right. ", run.unaudited];
  const links = [
    h("a.button.primary", { href: "#/questions" }, "Answer questions"),
    h("a.button", { href: "#/meaning" }, "Say what to leave out"),
    h("a.button", { href: "#/audit" }, "Audit"),
  ];
  fill(
    screen,
    h("div.tiles", {}, tiles(run)),
    h("div.panel.row.spread", {}, h("div", {}, h("p", {}, expectation), run.audited && h("p.audited", {}, run.audited)), h("div.row", {}, links)),
    classTable(run),
  );
}
