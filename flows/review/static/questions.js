// A dozen images of one class at a time, chosen so that their answers teach most.
import { post } from "./api.js";
import { counted, failure, fill, h, loading, picture, toast } from "./dom.js";
import { effectText, newCall, pictured } from "./fixing.js";
import { sheet } from "./sheet.js";

class Questions {
  constructor(screen, run) {
    Object.assign(this, { screen, run, passed: [], lastEffect: "" });
  }

  async next() {
    const skipped = this.passed.flatMap((turn) => turn.skipped);
    fill(this.screen, loading("Choosing the next images…"));
    try {
      this.draw(await post("screen", { skipped }));
    } catch (error) {
      fill(this.screen, failure(error, () => this.next()));
    }
  }

  draw(asked) {
    if (!asked.images.length) return fill(this.screen, h("p.state", {}, "No image is left to ask about."));
    const { definition } = this.run.classes.find(({ name }) => name === asked.label);
    const actions = { confirm: (items) => this.store(asked, items), back: this.passed.length > 0 && (() => this.back()) };
    const side = h(
      "aside",
      {},
      h("p.soft", {}, "Mark the images that are not"),
      h("h1", {}, asked.label),
      h("p.definition", {}, definition),
      asked.best.length > 0 && [h("h3", {}, "Its best pictures"), h("div.strip", {}, asked.best.map((item) => picture(item)))],
      h("p.progress", {}, `${counted(asked.answers, "answer")} so far.`),
      h("p.effect.soft", { role: "status" }, this.lastEffect),
      asked.is_settled && h("p.settled", {}, "The last answers changed almost nothing, so more will add little. ", h("a", { href: "#/audit" }, "Audit the result.")),
    );
    fill(this.screen, h("div.asking", {}, side, sheet(asked.images, actions)));
  }

  /** If that fails, the screen stays as it is. */
  async store(asked, items) {
    const answers = items.filter(({ right }) => right !== null).map((item) => ({ ...pictured(item), action: item.right ? "keep" : "drop" }));
    try {
      const effect = await post("screen/answers", { answers, is_asked: true, call: newCall() });
      const skipped = items.filter(({ right }) => right === null).map(({ id, label }) => [id, label]);
      this.passed.push({ asked, call: effect.call, skipped });
      this.lastEffect = `Last screen: ${counted(answers.length, "answer")}. ${effectText(effect)}`;
    } catch (error) {
      return toast(`Nothing was stored. ${error.message}`);
    }
    await this.next();
  }

  async back() {
    const turn = this.passed.pop();
    if (!turn) return;
    fill(this.screen, loading());
    try {
      this.lastEffect = turn.call ? `Taken back. ${effectText(await post("undo", { call: turn.call }))}` : "";
      this.draw(turn.asked);
    } catch (error) {
      this.passed.push(turn);
      toast(error.message);
      this.next();
    }
  }
}

export const questionsScreen = (screen, run) => new Questions(screen, run).next();
