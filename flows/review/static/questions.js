// The images whose answers teach most, ten at a time. Each answer is sent as soon as it is given.
import { post } from "./api.js";
import { preload, question, questionKeys } from "./asking.js";
import { button, counted, failure, fill, h, loading, onKeys, toast } from "./dom.js";
import { chooseClass, effectText, newCall, pictured } from "./fixing.js";

class Questions {
  constructor(screen, run) {
    Object.assign(this, { screen, run, waiting: [], passed: [], isBusy: false });
    this.lastEffect = h("p.effect", { role: "status" });
    this.actions = {
      yes: () => this.answer("keep"),
      no: () => this.answer("drop"),
      skip: () => this.answer(null),
      back: () => this.back(),
      move: () => this.move(),
    };
    onKeys(screen, questionKeys(this.actions));
  }

  async fetchMore() {
    this.isBusy = true;
    fill(this.screen, loading("Choosing the next questions…"));
    try {
      await Promise.all(this.passed.map(({ stored }) => stored));
      const skipped = this.passed.filter(({ stored }) => !stored).map(({ item }) => [item.id, item.label]);
      ({ questions: this.waiting, recent: this.recent } = await post("questions", { skipped }));
      this.isBusy = false;
      this.draw();
    } catch (error) {
      fill(this.screen, failure(error, () => this.fetchMore()));
    }
  }

  draw() {
    if (!this.waiting.length) {
      const back = this.passed.length > 0 && button("Back", this.actions.back, { key: "B" });
      return fill(this.screen, h("div.state", {}, h("p", {}, "No image is left to ask about."), back));
    }
    const answered = this.passed.filter(({ stored }) => stored).length;
    const progress = [h("p", {}, `${counted(answered, "answer")} on this visit.`), this.lastEffect, this.trend()];
    fill(this.screen, question(this.run, this.waiting[0], this.actions, progress));
    preload(this.waiting.slice(1));
  }

  trend() {
    if (!this.recent) return null;
    const { answers, others } = this.recent;
    if (others) return h("p.soft", {}, `The last ${answers} answers moved ${counted(others, "other image")} in or out.`);
    const text = `The last ${answers} answers moved no other image, so more will add little. `;
    return h("p.settled", {}, text, h("a", { href: "#/audit" }, "Audit the result."));
  }

  async move() {
    if (this.isBusy || !this.waiting.length) return;
    const to = await chooseClass(this.run);
    if (to) this.answer("relabel", to);
  }

  /** With no action, the question is skipped. */
  answer(action, to = "") {
    if (this.isBusy || !this.waiting.length) return;
    const item = this.waiting.shift();
    this.passed.push({ item, stored: action && this.send(item, action, to) });
    if (this.waiting.length) this.draw();
    else this.fetchMore();
  }

  async send(item, action, to) {
    try {
      const request = { action, to, view: { label: item.label }, pictures: [pictured(item)] };
      const effect = await post("answers", { ...request, is_asked: true, call: newCall() });
      fill(this.lastEffect, `Last answer: ${effectText(effect)}`);
      return effect.call;
    } catch (error) {
      toast(`${item.id}: ${error.message}`);
      return null;
    }
  }

  async back() {
    if (this.isBusy || !this.passed.length) return;
    this.isBusy = true;
    try {
      const call = await this.passed.at(-1).stored;
      if (call) fill(this.lastEffect, `Taken back. ${effectText(await post("undo", { call }))}`);
    } catch (error) {
      toast(error.message);
    }
    this.waiting.unshift(this.passed.pop().item);
    this.isBusy = false;
    this.draw();
  }
}

export const questionsScreen = (screen, run) => new Questions(screen, run).fetchMore();
