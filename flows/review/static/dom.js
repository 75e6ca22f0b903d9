// Building the page. A string always becomes a text node, so no caption or class name can be markup.

/** An element from "tag.class.class", its properties, and its children. */
export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const { style = {}, ...others } = properties;
  Object.assign(element.style, style);
  Object.assign(element, others);
  return fill(element, ...children);
}

/** Replace an element's children. Null, undefined and false stand for none. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "" : `${Math.round(100 * share)}%`);

export const STATUS = {
  keep: "Kept",
  added: "Added by capro",
  review: "For review",
  drop: "Dropped",
  moved: "In another class",
  suggested: "Perhaps this class",
  unseen: "Waiting",
};

export function button(text, onclick, { key, kind = "", ...properties } = {}) {
  return h(`button.${kind}`, { type: "button", onclick, ...properties }, text, key && h("kbd", {}, key));
}

/** A row's image, or its id where it has none. */
export function picture(item, side = 256) {
  const blank = (text) => h("span.picture.blank", {}, text);
  if (!item.has_image) return blank(item.id);
  const src = `/api/picture?${new URLSearchParams({ id: item.id, side, content: item.content })}`;
  const onerror = ({ target }) => target.replaceWith(blank("The file is gone, or has changed."));
  return h("img.picture", { src, alt: item.id, onerror, draggable: false });
}

/** An image as large as there is room for. A click zooms in on that spot, and out again. */
export function stage(item) {
  function zoom({ offsetX, offsetY }) {
    image.style.transformOrigin = `${offsetX}px ${offsetY}px`;
    box.classList.toggle("zoomed");
  }
  const image = Object.assign(picture(item, 2048), { onclick: zoom });
  const box = h("div.stage", {}, image);
  return box;
}

export const loading = (text = "Loading…") => h("p.state.loading", {}, text);

export function failure(error, retry) {
  return h("div.state.error", { role: "alert" }, h("p", {}, error.message), button("Try again", retry));
}

/** A dialog that removes itself when it is closed. */
export function dialog(kind, ...children) {
  const box = h(`dialog.${kind}`, {}, ...children);
  box.onclose = () => {
    box.querySelectorAll("#toast").forEach((line) => document.body.append(line));
    box.remove();
  };
  box.addEventListener("click", ({ target }) => target === box && box.close());
  document.body.append(box);
  box.showModal();
  return box;
}

/** Call the action of each key that is pressed outside a field, while `owner` is the topmost thing. */
export function onKeys(owner, actions) {
  function handle(event) {
    if (!owner.isConnected) return removeEventListener("keydown", handle);
    const top = [...document.querySelectorAll("dialog[open]")].at(-1);
    if (top && top !== owner) return;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    const action = actions[event.code.startsWith("Digit") ? event.code.at(-1) : event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!action || (event.key === "Enter" && event.target.matches("main button, a"))) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action(event);
  }
  addEventListener("keydown", handle);
}

/** A line at the foot of the page, until the next one or until it is closed. */
export function toast(...children) {
  const box = document.getElementById("toast");
  const close = button("×", () => (box.hidden = true), { kind: "plain", ariaLabel: "Close" });
  fill(box, children, close).hidden = false;
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(box); // or it would lie underneath
}
