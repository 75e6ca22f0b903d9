// First a few kinds of images, and then the single ones whose answers teach most. Each answer is sent at once.

import { post } from "./api.js";
import { preload, question, questionKeys } from "./asking.js";
import { button, counted, failure, fill, h, loading, onKeys, toast } from "./dom.js";
import { chooseClass, effectText, newCall, pictured } from "./fixing.js";
import { kindSheet } from "./kinds.js";

const MOST_KINDS = 5;

/** An item is one image, or a kind that has several. */
const pairsOf = (item) => item.pairs ?? [item];

class Questions {
  constructor(screen, run, wantsKinds) {
    Object.assign(this, { screen, run, wantsKinds, waiting: [], passed: [], isBusy: false });
    this.tally = h("p");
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
      await Promise.all(this.passed.map(({ sending }) => sending));
      const unanswered = this.passed.filter(({ call }) => !call).map(({ item }) => item);
      const named = (items) => ({ skipped: items.flatMap(pairsOf).map(({ id, label }) => [id, label]) });
      const kind = this.wantsKinds && this.passed.length < MOST_KINDS && (await post("kind", named(unanswered)));
      if (kind) this.waiting = [kind];
      else ({ questions: this.waiting, recent: this.recent } = await post("questions", named(unanswered.filter(({ pairs }) => !pairs))));
      this.isBusy = false;
      this.draw();
    } catch (error) {
      fill(this.screen, failure(error, () => this.fetchMore()));
    }
  }

  draw() {
    const [item] = this.waiting;
    if (!item) {
      const back = this.passed.length > 0 && button("Back", this.actions.back, { key: "B" });
      return fill(this.screen, h("div.state", {}, h("p", {}, "No image is left to ask about."), back));
    }
    this.count();
    const progress = [this.tally, this.lastEffect, this.trend()];
    fill(this.screen, item.pairs ? kindSheet(item, this.actions, progress) : question(this.run, item, this.actions, progress));
    preload(this.waiting.slice(1));
  }

  count() {
    fill(this.tally, `${counted(this.passed.filter(({ call }) => call).length, "answer")} stored on this visit.`);
  }

  trend() {
    if (!this.recent) return null;
    const { answers, others } = this.recent;
    if (others) return h("p.soft", {}, `The last ${answers} answers moved ${counted(others, "other image")} in or out.`);
    const text = `The last ${answers} answers moved no other image, so more will add little. `;
    return h("p.settled", {}, text, h("a", { href: "#/audit" }, "Audit the result."));
  }

  async move() {
    if (this.isBusy || !this.waiting.length || this.waiting[0].pairs) return;
    const to = await chooseClass(this.run);
    if (to) this.answer("relabel", to);
  }

  /** With no action, the question is skipped. */
  answer(action, to = "") {
    if (this.isBusy || !this.waiting.length) return;
    const turn = { item: this.waiting.shift(), call: null };
    turn.sending = action && this.send(turn, action, to);
    this.passed.push(turn);
    if (this.waiting.length) this.draw();
    else this.fetchMore();
  }

  async send(turn, action, to) {
    try {
      const request = { action, to, view: { label: null }, pictures: pairsOf(turn.item).map(pictured) };
      const effect = await post("answers", { ...request, is_asked: true, call: newCall() });
      turn.call = effect.call;
      fill(this.lastEffect, `Last answer: ${effectText(effect)}`);
      this.count();
    } catch (error) {
      toast(`That answer was not stored. ${error.message}`);
    }
  }

  async back() {
    if (this.isBusy || !this.passed.length) return;
    this.isBusy = true;
    const turn = this.passed.at(-1);
    try {
      await turn.sending;
      if (turn.call) fill(this.lastEffect, `Taken back. ${effectText(await post("undo", { call: turn.call }))}`);
      this.passed.pop();
      this.waiting = turn.item.pairs ? [turn.item] : [turn.item, ...this.waiting];
    } catch (error) {
      toast(error.message);
    }
    this.isBusy = false;
    this.draw();
  }
}

export const questionsScreen = (screen, run, query) => new Questions(screen, run, !query.has("single")).fetchMore();
