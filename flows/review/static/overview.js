// The run as a whole: the next step, and each class by its best pictures.
import { linkTo } from "./address.js";
import { post } from "./api.js";
import { button, count, counted, fill, h, percent, picture } from "./dom.js";

const VERDICTS = { keep: "kept", relabel: "moved", review: "for review", drop: "dropped" };
const PAGE = 24;

/** It is drawn so that no one takes it for a measurement. */
export const expected = (share) => share != null && h("span.expected", { title: "Expected, and not measured" }, `≈${percent(share)}`);

export function doubtsOf(run, row) {
  return row.doubts.map((code) => h("p.doubt", { title: run.doubts[code].advice }, h("b", {}, run.doubts[code].title), " ", h("span", {}, run.doubts[code].advice)));
}

function way({ progress, audited }) {
  const steps = [
    ["Check the classes", progress.edits + progress.answers > 0, "Do the pictures below show what you meant? If not, open the class and say so.", "They do", "#/questions"],
    ["Answer", progress.is_settled, `${counted(progress.answers, "answer")} so far. About eight screens are enough.`, "Answer questions", "#/questions"],
    ["Audit", Boolean(audited), "A random sample measures how clean the set is.", "Start an audit", "#/audit"],
    ["Train or export", false, `Run capro train or capro export. ${progress.has_model ? "There is a model." : ""}`, progress.has_model && "See its mistakes", "#/mistakes"],
  ];
  const next = steps.findLastIndex(([, isDone]) => isDone) + 1;
  const [, , words, action, href] = steps[next];
  const step = ([title], place) => h(`li.${place < next ? "done" : ""}`, { ariaCurrent: place === next ? "step" : null }, title);
  return h("div.panel.row.spread.way", {}, h("div", {}, h("ol", {}, steps.map(step)), h("p", {}, words)), action && h("a.button.primary", { href }, action));
}

function totals(run) {
  const { verdicts, unlabelled, multi_label } = run;
  const total = (kind, number, words, href) => h(`a.total.${kind}`, { href }, h("b", {}, count(number)), ` ${words}`);
  const byStatus = (status, number) => total(status, number, `${multi_label ? "photos" : "images"} ${VERDICTS[status]}`, linkTo("search", { status }));
  const expectation = run.expected_precision == null ? "No label is kept." : [expected(run.expected_precision), " of the kept labels should be right. ", run.unaudited];
  return [
    h(
      "div.row.totals",
      {},
      byStatus("keep", verdicts.keep + verdicts.relabel),
      byStatus("review", verdicts.review),
      byStatus("drop", verdicts.drop),
      unlabelled.all > 0 && total("unseen", unlabelled.waiting, "rows wait for a label", linkTo("class", { label: "" })),
    ),
    run.audited ? h("p.audited", {}, run.audited) : h("p.soft", {}, expectation),
  ];
}

function classCard(run, row, best) {
  const href = linkTo("class", { label: row.name });
  const parts = Object.keys(VERDICTS).map((verdict) => h(`i.${verdict}`, { style: { flex: row[verdict] } }));
  const unit = run.multi_label ? "label" : "image";
  return h(
    "article.panel.class",
    {},
    h("a.best", { href, tabIndex: -1, ariaHidden: true }, best.map((item) => picture(item))),
    h("div.row.spread", {}, h("a.name", { href }, row.name), expected(row.expected_precision)),
    h("div.bar", {}, parts),
    h("p.soft", {}, `${counted(row.kept, unit)} kept, ${count(row.review)} for review, ${count(row.drop)} dropped`),
    doubtsOf(run, row),
  );
}

function classes(run) {
  const [list, more] = [h("div.classes"), h("div.row.end")];
  const find = h("input", { type: "search", placeholder: "Find a class", ariaLabel: "Find a class", oninput: () => show(PAGE) });
  async function show(size) {
    const text = find.value.toLowerCase();
    const found = run.classes.filter((row) => row.name.toLowerCase().includes(text));
    const best = await post("best", { labels: found.slice(0, size).map((row) => row.name) }).catch(() => []);
    if (text !== find.value.toLowerCase()) return;
    fill(list, found.slice(0, size).map((row, place) => classCard(run, row, best[place] ?? [])));
    fill(more, found.length > size && button(`Show more of the other ${count(found.length - size)}`, () => show(size + PAGE)), !found.length && "No class has that name.");
  }
  const shared = h("a.button", { href: "#/meaning" }, "Say what to leave out");
  return show(PAGE).then(() => [h("div.row.spread.heading", {}, h("h2", {}, "Classes, the doubted ones first"), h("div.row", {}, shared, find)), list, more]);
}

export async function overviewScreen(screen, run) {
  fill(screen, way(run), totals(run), await classes(run));
}
