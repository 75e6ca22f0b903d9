// A random sample of the labels, shown without scores or captions, and the precision or recall that it gives.
import { get, post } from "./api.js";
import { preload, question, questionKeys } from "./asking.js";
import { button, fill, h, onKeys, toast } from "./dom.js";

const USUAL_SIZE = 100;

const KINDS = { kept: "Kept labels, for the precision", dropped: "Dropped labels, for the recall" };

function invitation(screen, run, audit) {
  const size = h("input", { type: "number", value: USUAL_SIZE, min: 1, max: 2000, required: true });
  const kind = h("select", { ariaLabel: "Audit of" }, Object.entries(KINDS).map(([value, text]) => h("option", { value }, text)));
  async function begin(request) {
    try {
      ask(screen, run, await post("audit", request));
    } catch (error) {
      toast(error.message);
    }
  }
  function submit(event) {
    event.preventDefault();
    begin({ size: size.valueAsNumber, of: kind.value });
  }
  const extend = () => begin({ size: audit.size + size.valueAsNumber, of: audit.of, extend: true });
  const start = h("button.primary", {}, "Start an audit");
  fill(
    screen,
    h(
      "form.panel.invitation",
      { onsubmit: submit },
      h("h1", {}, "Audit"),
      audit?.result && h("p.audited", {}, audit.result),
      audit?.is_abandoned && h("p.doubt", {}, "The pictures changed during the last audit, so it cannot be finished."),
      h("p", {}, "You judge a random sample, without the scores. The recall needs one audit of each kind."),
      h("p.soft", {}, "Each answer also keeps or drops its own image. An audit says less once other verdicts have changed, so fix first, and audit last."),
      h("div.row", {}, kind, h("label", {}, "Images ", size)),
      h("div.row.end", {}, audit && !audit.is_abandoned && button("Add them to the last audit", extend), start),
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
      toast(`That image is asked again. ${error.message}`);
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
    try {
      invitation(screen, run, await post(`audit/${audit.number}/finish`, { reached: place }));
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
      place > 0 && button("End here", finish),
    ];
    fill(body, question(run, audit.sample[place], actions, progress));
    preload(audit.sample.slice(place + 1));
  }

  fill(screen, body);
  onKeys(body, { ...questionKeys(actions), Enter: () => place === size && finish() });
  draw();
}

export async function auditScreen(screen, run) {
  const audit = await get("audit");
  (audit?.sample.length ? ask : invitation)(screen, run, audit);
}
