// A random sample of the labels, shown without scores or captions, and the precision or recall that it gives.
import { get, post } from "./api.js";
import { button, fill, h, toast } from "./dom.js";
import { SIZE, sheet } from "./sheet.js";

const USUAL_SIZE = 96;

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
  const size = audit.sample.length;
  const definitions = new Map(run.classes.map(({ name, definition }) => [name, definition]));

  async function end(how, reached) {
    try {
      invitation(screen, run, await post(`audit/${audit.number}/${how}`, { reached }));
    } catch (error) {
      toast(error.message);
    }
  }

  function draw(start) {
    const next = Math.min(start + SIZE, size);
    async function confirm(items) {
      const right = Object.fromEntries(items.map((item, at) => [start + at, item.right]).filter(([, word]) => word !== null));
      try {
        await post(`audit/${audit.number}/answers`, { right });
      } catch (error) {
        return toast(`Nothing was stored. ${error.message}`);
      }
      return next < size ? draw(next) : end("finish", size);
    }
    const caption = ({ label }) => h("b", { title: definitions.get(label) }, label);
    const side = h(
      "aside",
      {},
      h("h1", {}, "Audit"),
      h("p", {}, "Mark each image that does not show the class under it. A skipped one widens the interval."),
      h("div.progress", {}, h("progress", { value: start, max: size }), h("p", {}, `Images ${start + 1} to ${next} of ${size}.`)),
      h("div.row", {}, start > 0 && button("End here", () => end("finish", start)), button("Cancel the audit", () => end("cancel", start))),
    );
    const back = start > 0 && (() => draw(Math.max(start - SIZE, 0)));
    fill(screen, h("div.asking", {}, side, start < size && sheet(audit.sample.slice(start, next), { confirm, back, caption })));
  }
  draw(audit.right.findLastIndex((word) => word !== null) + 1);
}

export async function auditScreen(screen, run) {
  const audit = await get("audit");
  (audit?.sample.length ? ask : invitation)(screen, run, audit);
}
