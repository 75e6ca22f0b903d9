// The latest actions, from any tab or command, each of which can be taken back.
import { get } from "./api.js";
import { button, counted, fill, h } from "./dom.js";
import { undo } from "./fixing.js";

export async function historyScreen(screen) {
  const calls = await get("history");
  if (!calls.length) return fill(screen, h("p.state", {}, "No answer has been given yet."));
  const line = ({ call, images, first, actions }) =>
    h(
      "tr",
      {},
      h("td", {}, actions.join(", ")),
      h("td.soft", {}, images === 1 ? first : counted(images, "image")),
      h("td.number", {}, button("Undo", () => undo(call, () => historyScreen(screen)))),
    );
  fill(screen, h("h1", {}, "The latest actions"), h("div.panel", {}, h("table.history", {}, calls.map(line))));
}
