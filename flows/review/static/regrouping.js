// Renaming, merging and splitting a class. Each shows its effect before it is stored.
import { linkTo } from "./address.js";
import { post } from "./api.js";
import { button, count, dialog, fill, h, loading } from "./dom.js";
import { chooseClass, newCall, send } from "./fixing.js";

const field = (title, value = "") => h("label.field", {}, title, h("input", { value, required: true, maxLength: 1000 }));
const typed = (label) => label.querySelector("input").value.trim();

function ask(title, fields, request) {
  const effect = h("div", { role: "status" });
  const form = h("form", { onsubmit: preview, oninput: () => fill(effect) }, h("h2", {}, title), fields, h("div.row.end", {}, button("Cancel", () => box.close()), h("button", {}, "Preview")));
  const box = dialog("narrow", h("div", {}, form, effect));

  async function preview(event) {
    event.preventDefault();
    const wanted = { ...request(), call: newCall() };
    fill(effect, loading("Working out what would change…"));
    try {
      const { kept } = await post("meaning/regroup/preview", wanted);
      const line = ([name, before, after]) => h("tr", {}, h("td", {}, name), h("td.number", {}, count(before)), h("td.number", {}, count(after)));
      const show = () => (location.hash = linkTo("class", { label: Object.keys(wanted.targets)[0] }));
      const store = button(title, () => send(wanted, show, "meaning/regroup"), { kind: "primary" });
      const heading = h("tr", {}, h("th", {}, "class"), h("th.number", {}, "kept now"), h("th.number", {}, "kept then"));
      fill(effect, h("table", {}, heading, kept.map(line)), h("div.row.end", {}, store));
    } catch (error) {
      fill(effect, h("p.state.error", {}, error.message));
    }
  }
}

export function regroupingButtons(run, label) {
  function rename(sources, title) {
    const name = field("The new name", label);
    ask(title, name, () => ({ sources, targets: { [typed(name)]: null } }));
  }
  async function merge() {
    const other = await chooseClass(run, `Merge ${label} with`);
    if (other && other !== label) rename([label, other], `Merge ${label} and ${other}`);
  }
  function split() {
    const parts = ["first", "second"].map((place) => [field(`The ${place} class`), field(`What the ${place} means`)]);
    ask(`Split ${label}`, parts, () => ({ sources: [label], targets: Object.fromEntries(parts.map((part) => part.map(typed))) }));
  }
  return [button("Rename", () => rename([label], `Rename ${label}`)), button("Merge", merge), button("Split", split)];
}
