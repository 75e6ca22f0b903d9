// Every action, from any tab or command. Each can be taken back, and done again.
import { get } from "./api.js";
import { button, counted, fill, h, picture } from "./dom.js";
import { turnBack } from "./fixing.js";

const MOST_PICTURES = 6;

export async function historyScreen(screen, run, query) {
  const page = Number(query.get("page") ?? 0);
  const { actions, has_more } = await get("history", { page });
  if (!actions.length) return fill(screen, h("p.state", {}, "No answer has been given yet."));
  const refresh = () => historyScreen(screen, run, query);

  function line({ call, is_undone, images, first, actions: words, pictures }) {
    const turn = is_undone ? "redo" : "undo";
    return h(
      `tr.${is_undone ? "undone" : ""}`,
      {},
      h("td", {}, words.join(", "), h("p.soft", {}, images > 1 ? counted(images, "image") : first)),
      h("td.pictures", {}, h("div.strip", {}, pictures.slice(0, MOST_PICTURES).map((item) => picture(item)))),
      h("td.number", {}, button(is_undone ? "Redo" : "Undo", () => turnBack(turn, call, refresh))),
    );
  }
  const link = (text, to) => h("a.button", { href: `#/history?page=${to}` }, text);
  fill(
    screen,
    h("h1", {}, "History"),
    h("div.panel", {}, h("table.history", {}, actions.map(line))),
    h("div.row.end", {}, page > 0 && link("Later", page - 1), has_more && link("Earlier", page + 1)),
  );
}
