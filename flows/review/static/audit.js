// A random sample of the kept labels, shown without scores or captions, and the precision that it gives.
import { get, post } from "./api.js";
import { preload, question, questionKeys } from "./asking.js";
import { button, fill, h, onKeys, toast } from "./dom.js";

const USUAL_SIZE = 100;

function invitation(screen, run, audit) {
  const size = h("input", { type: "number", value: USUAL_SIZE, min: 1, max: 2000, required: true });
  async function begin(event) {
    event.preventDefault();
    try {
      ask(screen, run, await post("audit", { size: size.valueAsNumber }));
    } catch (error) {
      toast(error.message);
    }
  }
  const start = h("button.primary", {}, "Start an audit");
  const result = audit?.result ?? run.audited;
  fill(
    screen,
    h(
      "form.panel.invitation",
      { onsubmit: begin },
      h("h1", {}, "Audit"),
      result && h("p.audited", {}, result),
      audit?.is_abandoned && h("p.doubt", {}, "The verdicts changed during the last audit, so it cannot be finished."),
      h("p", {}, "You judge a random sample of the kept labels, without their scores. That measures the precision."),
      h("p.soft", {}, "An audit changes no verdict, and goes out of date when one changes. So fix first, and audit last."),
      h("div.row", {}, h("label", {}, "Images ", size), start),
    ),
  );
  if (!audit?.result) start.focus();
}

function ask(screen, run, audit) {
  const body = h("div");
  const size = audit.sample.length;
  let place = audit.right.findLastIndex((word) => word !== null) + 1;
  let sending = Promise.resolve();

  /** Answers go in order. One that fails is asked again. */
  function answer(right) {
    if (place === size) return;
    const at = place++;
    const send = () => post(`audit/${audit.number}/answer`, { place: at, right });
    sending = sending.then(send).catch((error) => {
      toast(`An answer was not stored. ${error.message}`);
      place = Math.min(place, at);
      draw();
    });
    draw();
  }

  function back() {
    place = Math.max(0, place - 1);
    draw();
  }

  async function finish() {
    await sending;
    if (place < size) return;
    try {
      invitation(screen, run, await post(`audit/${audit.number}/finish`));
    } catch (error) {
      toast(error.message);
    }
  }

  const actions = { yes: () => answer(true), no: () => answer(false), skip: () => answer(null), back };

  function draw() {
    if (place === size) {
      const ending = [button("Back", back, { key: "B" }), button("See the result", finish, { key: "Enter", kind: "primary" })];
      return fill(body, h("div.state", {}, h("p", {}, "That was the last image."), h("div.row", {}, ending)));
    }
    const progress = [
      h("progress", { value: place, max: size }),
      h("p", {}, `Image ${place + 1} of ${size}.`),
      h("p.soft", {}, "A skipped image widens the interval."),
    ];
    fill(body, question(run, audit.sample[place], actions, progress));
    preload(audit.sample.slice(place + 1));
  }

  fill(screen, body);
  onKeys(body, { ...questionKeys(actions), Enter: finish });
  draw();
}

export async function auditScreen(screen, run) {
  const audit = await get("audit");
  (audit?.sample.length ? ask : invitation)(screen, run, audit);
}
