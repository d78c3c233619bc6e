// Everything that does not hold, and a card for each.

const FAILURES = new Map([
  ["wrong_values", "wrong values"],
  ["wrong_value", "wrong result"],
  ["rank_error", "fails on a rank"],
  ["exception", "fails on a valid call"],
  ["bad_access", "illegal access"],
]);
const SILENT = ["wrong_values", "wrong_value", "wrong_shape"];

const placeOf = (subject) =>
  phrase(
    `${subject.file}:${subject.line}`,
    subject.backend && `${subject.isProgram ? "program" : "kernel"}, ${subject.backend}`,
    subject.comm,
    subject.label,
  );

function allFaults() {
  const faults = [];
  for (const subject of data.subjects) {
    const own = {title: subject.rule, place: placeOf(subject), known: subject.known, fix: subject.fix, subject};
    if (subject.verdict === "vacuous") faults.push({...own, failure: "vacuous", notes: subject.notes});
    for (const refutation of subject.refutations) faults.push({...own, failure: "refuted", ...refutation});
  }
  for (const audit of data.audits) {
    for (const finding of audit.findings) {
      const setting = finding.table?.split("\n")[0];
      const notes = finding.others.length ? ["also in " + finding.others.join(", ")] : [];
      faults.push({...finding, title: `${finding.op} in ${audit.framework}`, place: audit.source, setting, notes});
    }
  }
  // What is new comes before what is known, and what raises no error before what does.
  const order = (fault) =>
    (fault.known ? 4 : 0) + (SILENT.includes(fault.failure) ? 0 : fault.failure === "vacuous" ? 2 : 1);
  faults.sort((a, b) => order(a) - order(b));
  faults.forEach((fault, position) => {
    fault.id = `fault-${position + 1}`;
    if (fault.subject) fault.subject.faultId ??= fault.id;
  });
  return faults;
}

const faults = allFaults();

function faultBadge(fault) {
  const tone = fault.known ? "muted" : fault.failure === "vacuous" ? "warn" : "bad";
  return badge(tone, (FAILURES.get(fault.failure) ?? spaced(fault.failure)) + (fault.known ? ", known" : ""));
}

function faultBody(fault) {
  const entry = (name, content) => [el("dt", name), el("dd", content)];
  const isDrawable = fault.subject && !fault.subject.isFromPython && fault.message;
  const text = fault.table && el("pre", fault.table);
  return [
    fault.setting && el("p.muted", fault.setting),
    fault.drawing ? drawing(fault.drawing) : text,
    isDrawable && !fault.drawing && el("p.muted", "The case is too large to draw."),
    fault.failure === "vacuous" && el("p", "No case could be tried, or too few to mean anything."),
    fault.message && el("p.message", fault.message),
    el(
      "dl",
      fault.fix && entry("holds with", [el("code", fault.fix), fault.subject.isFixProved && ", which is proved"]),
      fault.notes.map((note) => entry("note", note)),
      fault.replay && entry("replay", command(fault.replay)),
    ),
    fault.drawing && text && folded("As text", text),
    fault.claim &&
      folded(
        "The claim, for a machine that lacks the file",
        fault.command && el("p", "Save it as claim.json, and run ", el("code", fault.command + " claim.json")),
        command(fault.claim),
      ),
  ];
}

/** The body is built when it is first opened, since there may be thousands. */
function faultCard(fault, isOpen) {
  const body = el("div");
  const title = el("summary", faultBadge(fault), " ", el("code", fault.title), el("div.muted", fault.place));
  const element = set(el("details.card.fault", title, body), {id: fault.id});
  element.classList.toggle("wide", Boolean(fault.drawing) && isWide(fault.drawing));
  element.show = () => {
    if (!body.firstChild) fill(body, faultBody(fault));
    element.open = true;
  };
  if (isOpen) element.show();
  return on(element, "toggle", () => element.open && element.show());
}

function faultsSection() {
  if (!faults.length) return el("p.muted", "None was found.");
  const [STEP, MOST_OPEN] = [12, 200];
  const holder = el("div.faults");
  const more = paged(holder, faults, STEP, (fault) => faultCard(fault, holder.childElementCount < MOST_OPEN));
  on(window, "hashchange", reveal);
  on(window, "load", reveal);

  function reveal() {
    const position = faults.findIndex((fault) => "#" + fault.id === location.hash);
    if (position < 0) return;
    more.reach(position);
    holder.children[position].show();
    holder.children[position].scrollIntoView();
  }
  return [el("div.stack", drawingKey(), holder), more];
}
