// Labels that seem wrong, a page at a time, and the images on which the model disagrees with their label.
import { linkTo } from "./address.js";
import { get, post } from "./api.js";
import { counted, fill, h, percent, picture } from "./dom.js";
import { newCall, pictured, send } from "./fixing.js";
import { sheet } from "./sheet.js";

export async function suggestionsScreen(screen, run, query, passed = []) {
  const { images, total } = await post("suggestions", { passed });
  if (!images.length) return fill(screen, h("p.state", {}, "No other label is suggested."));
  const caption = (item) => [`${item.label} → `, h("b", {}, item.suggested), ` ${percent(item.score)}`];
  function confirm(items) {
    const accepted = items.filter(({ right }) => right).map((item) => ({ ...pictured(item), label: item.suggested, action: run.multi_label ? "add" : "relabel" }));
    const next = () => suggestionsScreen(screen, run, query, [...passed, ...items.filter(({ right }) => !right).map(({ id }) => id)]);
    return accepted.length ? send({ answers: accepted, call: newCall() }, next, "screen/answers") : next();
  }
  const side = h("aside", {}, h("h1", {}, "Suggestions"), h("p", {}, `${counted(total, "label")} may be wrong. Mark the suggestions that you do not accept. Those images stay as they are.`));
  fill(screen, h("div.asking", {}, side, sheet(images, { confirm, caption, wrong: "Not accepted" })));
}

export async function mistakesScreen(screen) {
  const { images, total, has_model } = await get("mistakes");
  if (!images.length) return fill(screen, h("p.state", {}, has_model ? "The model takes no kept image for another class." : "Train a model to see its mistakes."));
  const figure = (item) =>
    h("a", { href: linkTo("class", { label: item.label, image: item.id }) }, h("figure", {}, picture(item), h("figcaption", {}, `${item.label}, taken for ${item.predicted} (${percent(item.predicted_score)})`)));
  fill(
    screen,
    h("h1", {}, "The model's mistakes"),
    h("p.soft", {}, `It disagrees with ${counted(total, "kept label")}, on images that it had not learned from. Often the label is wrong. Open one to correct it.`),
    h("div.gallery", {}, images.map(figure)),
  );
}
