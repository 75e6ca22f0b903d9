// A screenful of images, of which a person marks the wrong ones. Only a picture that was in view counts.
import { button, dialog, h, onKeys, picture, stage } from "./dom.js";

const KEYS = [..."1234qwerasdf"];
const SHORTEST_LOOK = 400; // milliseconds; an Enter that comes sooner was meant for the last screen

export const SIZE = KEYS.length;

/** `confirm` gets the items, each with `right`: true, false, or null if it was skipped or never seen. */
export function sheet(items, { confirm, back, caption = () => null, wrong = "Wrong" }) {
  const drawnAt = performance.now();
  const seen = new Set();
  const watcher = new IntersectionObserver((entries) => entries.forEach((x) => x.isIntersecting && seen.add(x.target)), { threshold: 0.6 });

  function tile(item, place) {
    const image = picture(item, 384);
    const face = button([image, h("span.mark", {}, wrong)], () => mark("wrong"), { kind: "face.repeats", ariaLabel: `Image ${place + 1}` });
    const enlarge = button("⤢", () => dialog("large", stage(item)), { ariaLabel: "Enlarge", kind: "plain" });
    const skip = button("Skip", () => mark("skipped"), { kind: "plain.repeats" });
    const element = h("figure.asked", {}, face, h("figcaption", {}, h("kbd", {}, KEYS[place].toUpperCase()), h("span", {}, caption(item)), skip, enlarge));
    function mark(word) {
      element.dataset.mark = element.dataset.mark === word ? "" : word;
      face.ariaPressed = element.dataset.mark === "wrong";
      document.activeElement.blur(); // or Enter would press it again
    }
    function right() {
      const wasShown = seen.has(face) && (!item.has_image || image.naturalWidth > 0);
      return { wrong: false, skipped: null }[element.dataset.mark] ?? (wasShown && element.dataset.mark !== "skipped" ? true : null);
    }
    watcher.observe(face);
    return { item, element, mark, right };
  }

  const tiles = items.map(tile);
  const store = button("The others are right", send, { key: "Enter", kind: "primary" });
  async function send() {
    if (store.disabled || performance.now() - drawnAt < SHORTEST_LOOK) return;
    store.disabled = true;
    await confirm(tiles.map(({ item, right }) => ({ ...item, right: right() })));
    store.disabled = false;
  }
  const goBack = back && button("Back", back, { key: "B" });
  const element = h("div", {}, h("div.sheet", {}, tiles.map((x) => x.element)), h("div.row.end", {}, goBack, store));
  const marks = tiles.map((x, place) => [KEYS[place], (event) => x.mark(event.shiftKey ? "skipped" : "wrong")]);
  onKeys(element, { ...Object.fromEntries(marks), Enter: send, b: back });
  return element;
}
