// Giving answers: choosing a class, the preview, what did change, and the way back.
import { post } from "./api.js";
import { button, count, counted, dialog, fill, h, loading, picture, toast } from "./dom.js";

const MOST_LINES = 8;
const MOST_CLASSES = 12;

export const pictured = ({ id, content }) => ({ id, content });

export function effectText({ changed, others, waiting }) {
  if (waiting) return waiting;
  if (!changed) return "No verdict changed.";
  return `${counted(changed, "verdict")} changed${others ? `, ${count(others)} of them on similar images` : ""}.`;
}

function effectDetails({ counts, examples }) {
  const line = ([label, before, after, images]) =>
    h(
      "tr",
      {},
      h("td", {}, label),
      h("td", {}, `${before ?? "not in the class"} → ${after ?? "not in the class"}`),
      h("td.number", {}, count(images)),
    );
  const example = (item) => h(`figure.${item.after ?? "drop"}`, { title: item.label }, picture(item));
  return [
    h("table", {}, counts.slice(0, MOST_LINES).map(line)),
    counts.length > MOST_LINES && h("p.soft", {}, `${count(counts.length - MOST_LINES)} smaller changes are not listed.`),
    examples.length > 0 && [h("h3", {}, "Similar images that follow"), h("div.strip", {}, examples.map(example))],
  ];
}

/** Resolves to the name of a class, or to "" if the person gives up. */
export function chooseClass(run) {
  const list = h("div.choices");
  const find = h("input", { type: "search", placeholder: "Type a class, then Enter", ariaLabel: "New class" });
  const box = dialog("narrow", h("div", {}, h("h2", {}, "Move to"), find, list));
  function offer() {
    const typed = find.value.toLowerCase();
    const names = run.classes.map((row) => row.name).filter((name) => name.toLowerCase().includes(typed));
    names.sort((a, b) => a.toLowerCase().indexOf(typed) - b.toLowerCase().indexOf(typed) || a.localeCompare(b));
    const choices = names.slice(0, MOST_CLASSES).map((name) => button(name, () => box.close(name)));
    fill(list, choices.length ? choices : h("p.soft", {}, "No class has that name."));
  }
  find.oninput = offer;
  find.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    list.querySelector("button")?.click();
  };
  offer();
  return new Promise((resolve) => box.addEventListener("close", () => resolve(box.returnValue)));
}

/** Resolves to whether the person wants the action, having seen what it would change. */
async function confirmed(request) {
  const body = h("div", {}, loading("Working out what would change…"));
  const box = dialog("narrow", body);
  const closed = new Promise((resolve) => box.addEventListener("close", resolve));
  const cancel = button("Cancel", () => box.close());
  try {
    const effect = await post("preview", request);
    const images = counted(effect.images, "image");
    const title = { keep: `Keep ${images}`, drop: `Drop ${images}`, relabel: `Move ${images} to ${request.to}` };
    const apply = button(title[request.action], () => box.close("yes"), { kind: "primary" });
    fill(
      body,
      h("h2", {}, `${title[request.action]}?`),
      h("p", {}, `${counted(effect.changed, "verdict")} would change, ${count(effect.others)} of them on similar images.`),
      effectDetails(effect),
      h("div.row.end", {}, cancel, apply),
    );
    apply.focus();
  } catch (error) {
    fill(body, h("p.state.error", {}, error.message), h("div.row.end", {}, cancel));
  }
  await closed;
  return box.returnValue === "yes";
}

export async function undo(call, refresh) {
  try {
    toast(`Taken back. ${effectText(await post("undo", { call }))}`);
  } catch (error) {
    toast(error.message);
  }
  await refresh();
}

/** Carry out an action, with a preview unless it is on one image. Resolves to whether it was done. */
export async function fix(run, request, refresh) {
  if (request.action === "relabel" && !(request.to = await chooseClass(run))) return false;
  if (request.pictures?.length !== 1 && !(await confirmed(request))) return false;
  try {
    toast("Storing…");
    const effect = await post("answers", request);
    const show = () => dialog("narrow", h("div", {}, h("h2", {}, effectText(effect)), effectDetails(effect)));
    await refresh();
    toast(
      effectText(effect),
      effect.changed > 0 && button("Show", show),
      effect.call && button("Undo", () => undo(effect.call, refresh)),
    );
    return true;
  } catch (error) {
    toast(`Nothing was stored. ${error.message}`);
    return false;
  }
}
