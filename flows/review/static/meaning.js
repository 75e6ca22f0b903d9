// Saying in words what a class means, or what no class should show. Typing shows the effect before it is stored.

import { linkTo } from "./address.js";
import { get, post } from "./api.js";
import { button, count, counted, fill, h, loading, picture } from "./dom.js";
import { effectDetails, newCall, send } from "./fixing.js";

const TYPING_PAUSE = 500; // milliseconds
const FIELDS = {
  definition: ["It means", "Such as: the living tree, not its timber"],
  unlike: ["It is unlike", "Such as: a drawing | a package"],
  medium: ["Its pictures are"],
};
const MEDIA = { photographs: "photographs", drawings: "drawings", any: "photographs or drawings" };

class Meaning {
  constructor(screen, run, query, present) {
    Object.assign(this, { screen, run, query, present, label: query.get("label"), asking: Promise.resolve() });
    this.fields = Object.fromEntries(Object.entries(present).map(([name, value]) => [name, this.field(name, value)]));
    this.effect = h("div.effect", { role: "status" });
    this.store = button("Use these words", () => this.apply(), { kind: "primary", disabled: true });
    this.senses = h("div");
    const back = this.label === null ? "#/" : linkTo("class", { label: this.label });
    const save = h("a", { href: "/api/meaning/classes.csv", download: "classes.csv" }, "Save the classes table");
    const inputs = Object.entries(this.fields).map(([name, input]) => h("label.field", {}, FIELDS[name][0], input));
    fill(
      screen,
      h("div.row.spread", {}, h("h1", {}, this.label === null ? "What no class should show" : `What “${this.label}” means`), save),
      h("div.panel", {}, inputs, h("div.row.end", {}, h("a.button", { href: back }, "Back to the images"), this.store), this.effect),
      this.senses,
    );
    if (this.label !== null) this.offerSenses();
  }

  field(name, value) {
    const input = name === "medium" ? this.media() : h("input", { maxLength: 1000, placeholder: FIELDS[name][1] });
    input.value = value;
    input.oninput = () => this.changed(TYPING_PAUSE);
    return input;
  }

  media() {
    const inferred = !this.present.medium && MEDIA[this.run.classes.find((row) => row.name === this.label).medium];
    const choices = { "": inferred ? `${inferred}, as it seems` : "whatever they seem to be", ...MEDIA };
    return h("select", {}, Object.entries(choices).map(([value, words]) => h("option", { value }, words)));
  }

  /** The fields that differ from what is stored. */
  edit() {
    const typed = Object.entries(this.fields).map(([name, input]) => [name, input.value.trim()]);
    const changed = typed.filter(([name, text]) => text !== this.present[name]);
    return changed.length ? { label: this.label, ...Object.fromEntries(changed) } : null;
  }

  changed(pause) {
    clearTimeout(this.timer);
    const edit = (this.latest = this.edit());
    this.store.disabled = true;
    fill(this.effect, edit && loading("Working out what would change. The first try loads the models."));
    if (edit) this.timer = setTimeout(() => (this.asking = this.asking.then(() => this.preview(edit))), pause);
  }

  async preview(edit) {
    if (edit !== this.latest) return;
    try {
      const effect = await post("meaning/preview", edit);
      if (edit !== this.latest) return;
      const words = `${counted(effect.left.count, "image")} would leave, and ${count(effect.came.count)} would come in.`;
      const agree = h("input", { type: "checkbox", onchange: () => (this.store.disabled = !agree.checked) });
      const warning = effect.emptied.length > 0 && h("label.doubt", {}, agree, ` Yes, remove most of ${effect.emptied.join(", ")}.`);
      fill(this.effect, h("h2", {}, words), warning, effectDetails(effect, (this.spared = new Map())));
      this.store.disabled = Boolean(warning);
    } catch (error) {
      if (edit === this.latest) fill(this.effect, h("p.state.error", {}, error.message));
    }
  }

  apply() {
    this.store.disabled = true;
    send({ ...this.latest, spared: [...this.spared.values()], call: newCall() }, () => meaningScreen(this.screen, this.run, this.query), "meaning");
  }

  async offerSenses() {
    const choose = (synset) => {
      this.fields.definition.value = synset;
      this.changed(0);
      scrollTo(0, 0);
    };
    const panel = ({ synset, definition, is_chosen, images, pictures }) =>
      h(
        "div.panel",
        {},
        h("p", {}, definition),
        h("div.strip", {}, pictures.map((item) => picture(item))),
        h("div.row.spread.end", {}, h("span.soft", {}, images > 0 && counted(images, "image")), button(is_chosen && !this.present.definition ? "This is in use" : "I mean this", () => choose(synset))),
      );
    const senses = await get("meaning/senses", { label: this.label }).catch(() => []);
    if (senses.length) fill(this.senses, h("h3", {}, "The word has several senses"), h("div.senses", {}, senses.map(panel)));
  }
}

export async function meaningScreen(screen, run, query) {
  new Meaning(screen, run, query, await get("meaning", query));
}
