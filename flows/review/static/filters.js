// The controls that narrow and order a class's grid. Each calls `change` with a part of the view.
import { STATUS, button, count, h, percent, picture } from "./dom.js";

const ORDERS = { highest: "Highest score first", lowest: "Lowest score first", borderline: "Least certain first" };
const SEARCHES = { words: "Filter by words", description: "Rank by description" };

function choice(name, options, value, change) {
  const items = Object.entries(options).map(([key, text]) => h("option", { value: key, selected: key === value }, text));
  return h("select", { ariaLabel: name, onchange: ({ target }) => change(target.value) }, items);
}

function chip(text, number, isOn, onclick, kind = "") {
  return button([text, h("span.soft", {}, count(number))], onclick, { kind: `chip.${kind}`, ariaPressed: isOn });
}

export function searchBar(run, view, change) {
  const placeholder = () => (view.search === "words" ? "Id, file or caption" : "Such as: on a plate");
  const field = h("input", { type: "search", value: view.text, maxLength: 500, ariaLabel: "Search" });
  field.placeholder = placeholder();
  field.onsearch = field.onchange = () => field.value.trim() === view.text || change({ text: field.value.trim() });
  function setSearch(search) {
    change({ search });
    field.placeholder = placeholder();
  }
  return h(
    "div.row.search",
    {},
    field,
    run.has_sight && choice("Search by", SEARCHES, view.search, setSearch),
    choice("Order", ORDERS, view.order, (order) => change({ order })),
  );
}

export function statusChips(facets, view, change) {
  const present = Object.entries(STATUS).filter(([status]) => facets.statuses[status] || view.status === status);
  const all = Object.entries(facets.statuses).reduce((sum, [status, number]) => sum + (status === "suggested" ? 0 : number), 0);
  return [
    chip("All", all, !view.status, () => change({ status: "" })),
    present.map(([status, text]) =>
      chip(text, facets.statuses[status] ?? 0, view.status === status, () => change({ status }), status),
    ),
  ];
}

export function reasonChips(facets, view, change) {
  const reasons = new Map(facets.reasons);
  if (view.explanation && !reasons.has(view.explanation)) reasons.set(view.explanation, 0);
  return [...reasons].map(([text, number]) => {
    const isOn = view.explanation === text;
    return chip(text, number, isOn, () => change({ explanation: isOn ? "" : text }));
  });
}

export function flawChips(facets, view, change) {
  const present = Object.entries(facets.flaws).filter(([flaw, number]) => number > 0 || view.flaw === flaw);
  return present.map(([flaw, number]) => {
    const isOn = view.flaw === flaw;
    return chip(flaw.replace("_", " "), number, isOn, () => change({ flaw: isOn ? "" : flaw }), "review");
  });
}

export function suggestionChips(facets, view, change) {
  const choice = ([name, number]) => {
    const isOn = view.suggestion === name;
    return chip(`Like ${name}`, number, isOn, () => change({ suggestion: isOn ? "" : name }), "suggested");
  };
  return facets.suggestions.length > 0 && h("div.row", {}, facets.suggestions.map(choice));
}

export function groupChips(facets, view, change) {
  return facets.groups.map((group, number) => {
    const isOn = view.group === number;
    const kept = group.images ? `, ${percent(group.kept / group.images)} kept` : "";
    const face = [
      h("span.strip", {}, group.pictures.map((item) => picture(item))),
      group.words.length > 0 && h("span", {}, group.words.slice(0, 3).join(", ")),
      h("span.soft", {}, `${count(group.images)} images${kept}`),
    ];
    return button(face, () => change({ group: isOn ? null : number }), { kind: "group", ariaPressed: isOn });
  });
}
