// The run as a whole, and its classes by their need of attention.
import { count, fill, h, percent } from "./dom.js";

const TILES = { keep: "kept", relabel: "relabelled", review: "for review", drop: "dropped" };
const MOST_ROWS = 300;

const classLink = (label, text = label) => h("a", { href: `#/class?${new URLSearchParams({ label })}` }, text);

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
    h("td", {}, classLink(row.name), doubtsOf(run, row)),
    number(count(row.images), "wide"),
    number(count(row.kept)),
    number(count(row.review), "wide"),
    number(count(row.drop)),
    number(percent(row.expected_precision)),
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
    h("th.number.wide", {}, "images"),
    h("th.number", {}, "kept"),
    h("th.number.wide", {}, "for review"),
    h("th.number", {}, "dropped"),
    h("th.number", {}, "expected precision"),
    h("th.wide"),
  );
  return [
    h("div.row.spread", {}, h("h2", {}, "Classes, the neediest first"), find),
    h("div.panel", {}, h("table.classes", {}, h("thead", {}, heading), body), rest),
  ];
}

export function overviewScreen(screen, run) {
  const tiles = Object.entries(TILES).map(([verdict, word]) =>
    h(`div.panel.tile.${verdict}`, {}, h("b", {}, count(run.verdicts[verdict])), word),
  );
  const expectation =
    run.expected_precision == null
      ? "No label is kept."
      : ["Of the kept labels, ", h("b", {}, percent(run.expected_precision)), " are expected to be right. ", run.unaudited];
  fill(
    screen,
    h("div.tiles", {}, tiles),
    h(
      "div.panel.row.spread",
      {},
      h("div", {}, h("p", {}, expectation), run.audited && h("p.audited", {}, run.audited)),
      h(
        "div.row",
        {},
        h("a.button.primary", { href: "#/questions" }, "Answer questions"),
        h("a.button", { href: "#/audit" }, "Audit"),
      ),
    ),
    classTable(run),
    run.unlabelled > 0 && h("p", {}, classLink("", `Rows with no known label: ${count(run.unlabelled)}`)),
  );
}
