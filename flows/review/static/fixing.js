// Giving answers: choosing a class, the preview, what did change, and the way back.
import { post } from "./api.js";
import { button, count, counted, dialog, fill, h, loading, picture, toast } from "./dom.js";

const MOST_LINES = 8;
const PAGE = 48;
const MOST_CLASSES = 200;

export const pictured = ({ id, content, label }) => ({ id, content, label });

/** An action keeps its id when it is sent again, so that it is stored once. */
export const newCall = () => `call-${crypto.getRandomValues(new Uint32Array(3)).join("")}`;

const movedText = ({ images, came, left }) => `${images ? "Other images" : "Images"}: ${count(came.count)} in, ${count(left.count)} out.`;

export function effectText(effect) {
  if (effect.waiting) return effect.waiting;
  return `${counted(effect.changed, "image")} changed. ${movedText(effect)}`;
}

/** With `spared`, a map by id, a click on an image spares it. */
export function effectDetails({ images, counts, came, left }, spared = null) {
  const line = ([label, before, after, images]) =>
    h(
      "tr",
      {},
      h("td", {}, label),
      h("td", {}, `${before ?? "not in the class"} → ${after ?? "not in the class"}`),
      h("td.number", {}, count(images)),
    );
  function example(item, action) {
    function spare({ currentTarget }) {
      currentTarget.ariaPressed = !spared.delete(item.id);
      if (currentTarget.ariaPressed === "true") spared.set(item.id, { ...pictured(item), action });
    }
    const face = spared ? button([picture(item), h("span.mark", {}, "Spared")], spare, { kind: "face", ariaPressed: spared.has(item.id) }) : picture(item);
    return h(`figure.${item.after ?? "drop"}`, { title: item.label }, face);
  }
  function strip(title, { count: all, examples }, action) {
    const [shown, more] = [h("div.strip"), h("div.row.end")];
    function show(size) {
      fill(shown, examples.slice(0, size).map((item) => example(item, action)));
      fill(more, examples.length > size && button("Show more", () => show(size + PAGE)));
    }
    show(PAGE);
    return all > 0 && [h("h3", {}, `${title}: ${count(all)}`), spared && h("p.soft", {}, "Click an image to leave it as it is."), shown, more];
  }
  return [
    h("table", {}, counts.slice(0, MOST_LINES).map(line)),
    counts.length > MOST_LINES && h("p.soft", {}, `${count(counts.length - MOST_LINES)} smaller changes are not listed.`),
    strip(`${images ? "Similar images" : "Images"} that come in`, came, "drop"),
    strip(`${images ? "Similar images" : "Images"} that leave`, left, "keep"),
  ];
}

/** Resolves to the name of a class, or to "" if the person gives up. */
export function chooseClass(run, title = "Move to") {
  const list = h("div.choices");
  const find = h("input", { type: "search", placeholder: "Type a class, then Enter", ariaLabel: "New class" });
  const box = dialog("narrow", h("div", {}, h("h2", {}, title), find, list));
  let names;
  function offer() {
    const typed = find.value.toLowerCase();
    names = run.classes.map((row) => row.name).filter((name) => name.toLowerCase().includes(typed));
    names.sort((a, b) => a.toLowerCase().indexOf(typed) - b.toLowerCase().indexOf(typed) || a.localeCompare(b));
    const choices = names.slice(0, MOST_CLASSES).map((name) => button(name, () => box.close(name)));
    const rest = names.length > MOST_CLASSES && h("p.soft", {}, `Type to find the other ${count(names.length - MOST_CLASSES)}.`);
    fill(list, choices.length ? choices : h("p.soft", {}, "No class has that name."), rest);
  }
  find.oninput = offer;
  find.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    const typed = find.value.trim().toLowerCase();
    const meant = names.find((name) => name.toLowerCase() === typed) ?? (typed && names.length === 1 && names[0]);
    if (meant) box.close(meant);
  };
  offer();
  return new Promise((resolve) => box.addEventListener("close", () => resolve(box.returnValue)));
}

/** Resolves to the request that the person wants, having seen what it would change, or to null. */
async function confirmed(request) {
  const body = h("div", {}, loading("Working out what would change…"));
  const box = dialog("narrow", body);
  const closed = new Promise((resolve) => box.addEventListener("close", resolve));
  const cancel = button("Cancel", () => box.close());
  try {
    const effect = await post("preview", request);
    const images = counted(effect.images, "image");
    const title = {
      keep: `Keep ${images}`,
      drop: `Drop ${images}`,
      relabel: `Move ${images} to ${request.to}`,
      add: `Add ${request.to} to ${images}`,
    };
    const apply = button(title[request.action], () => box.close("all"), { kind: "primary" });
    const alone = effect.came.count + effect.left.count > 0 && button("Only these", () => box.close("alone"));
    fill(
      body,
      h("h2", {}, `${title[request.action]}?`),
      effect.copies && h("p.doubt", {}, effect.copies),
      h("p", {}, `${counted(effect.changed, "image")} would change. ${movedText(effect)}`),
      effectDetails(effect),
      h("div.row.end", {}, cancel, alone, apply),
    );
    apply.focus();
  } catch (error) {
    fill(body, h("p.state.error", {}, error.message), h("div.row.end", {}, cancel));
  }
  await closed;
  return box.returnValue ? { ...request, spread: box.returnValue === "all" } : null;
}

/** `turn` is "undo" or "redo". */
export async function turnBack(turn, call, refresh) {
  try {
    const [done, other, name] = turn === "undo" ? ["Taken back", "redo", "Redo"] : ["Done again", "undo", "Undo"];
    toast(`${done}. ${effectText(await post(turn, { call }))}`, button(name, () => turnBack(other, call, refresh)));
  } catch (error) {
    toast(error.message);
  }
  await refresh();
}

/** Resolves to whether it was stored. */
export async function send(request, refresh, path = "answers") {
  try {
    toast("Storing…");
    const effect = await post(path, request);
    const show = () => dialog("narrow", h("div", {}, h("h2", {}, effectText(effect)), effectDetails(effect)));
    await refresh();
    toast(
      effectText(effect),
      effect.changed > 0 && button("Show", show),
      effect.call && button("Undo", () => turnBack("undo", effect.call, refresh)),
    );
    return true;
  } catch (error) {
    toast(error.message, button("Try again", () => send(request, refresh, path)));
    return false;
  }
}

/** Carry out an action, with a preview if it is on several images or on a copy. Resolves to whether it was done. */
export async function fix(run, request, refresh, isCopy = false) {
  const asking = { relabel: "Move to", add: "Add the label" }[request.action];
  const isSuggested = Boolean(asking && request.to);
  if (asking && !(request.to ||= await chooseClass(run, asking))) return false;
  const needsPreview = isSuggested || request.pictures?.length !== 1 || (isCopy && request.action !== "prefer");
  const wanted = needsPreview ? await confirmed(request) : request;
  return wanted !== null && send({ ...wanted, call: newCall() }, refresh);
}
