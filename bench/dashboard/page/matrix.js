// Ops and their rules, against the kinds of case that were tried.

const KINDS = [
  ["uneven", "Uneven", "an input's pieces differ in size"],
  ["empty", "Empty", "a rank's piece is empty"],
  ["colliding", "Colliding", "an index repeats within a lane"],
  ["tied", "Tied", "keys repeat within a lane"],
  ["axes", "2+ axes", "the mesh has several axes"],
];
const TONES = new Map([
  ["refuted", "bad"],
  ["vacuous", "warn"],
  ["known", "muted"],
  ["holds", "good"],
]);

const standingOf = (subject) => (subject.known ? "known" : subject.verdict);
const kindOf = (subject) =>
  subject.isProgram ? "programs" : subject.backend ? "kernels" : subject.isClaim ? "claims" : "rules";

function verdictBadge(subject) {
  const more = subject.known ? ", known" : subject.proof ? ", proved" : "";
  const mark = badge(TONES.get(standingOf(subject)), subject.verdict + more);
  return subject.faultId ? link(subject.faultId, mark) : mark;
}

function heatCell(subject, [key, , meaning]) {
  if (!subject.coverage) {
    const message = subject.refutations[0]?.message?.split("\n")[0];
    return key === KINDS[0][0] ? set(el("td.wide.muted", clipped(message, 120)), {colspan: KINDS.length}) : SPANNED;
  }
  const count = subject.coverage[key];
  const share = count / Math.max(subject.checks, count, 1);
  const cell = el("td.heat", count ? percent(share) : "–");
  // The root keeps a rare kind visible beside one that never came up.
  cell.style.setProperty("--share", count ? `${10 + 45 * Math.sqrt(share)}%` : "0%");
  cell.title = `${counted(count, "case")} in which ${meaning}`;
  return cell;
}

function ruleCell(subject) {
  const {ranks = [], patterns = []} = subject.coverage ?? {};
  const about = phrase(
    placeOf(subject),
    ranks.length > 1 ? `${ranks[0]} to ${ranks.at(-1)} ranks` : ranks.length && counted(ranks[0], "rank"),
    patterns.length && counted(patterns.length, "index pattern"),
    subject.exhaustive && "all shapes up to " + subject.exhaustive,
    subject.smaller && "the cases are of a smaller claim: " + subject.smaller,
  );
  const title = phrase(patterns.map(spaced).join(", "), "from " + subject.sources.join(", "));
  return [
    el("code", subject.rule),
    set(el("div.muted", about), {title}),
    subject.proof && el("div.muted", "proved for " + subject.proof),
    subject.notProved && el("div.muted", "not proved: " + subject.notProved),
    subject.notes.map((note) => el("div.muted", note)),
  ];
}

function opButton(op, subjects, isChosen, choose) {
  const groups = grouped(subjects, standingOf);
  const standings = [...TONES.keys()].filter((name) => groups.has(name));
  const parts = standings.map((name) => set(el("i." + TONES.get(name)), {style: `flex: ${groups.get(name).length}`}));
  const isFailing = groups.has("refuted") || groups.has("vacuous");
  const button = el("button." + (isFailing ? "failing" : ""), op, el("span.meter", parts));
  const title = standings.map((name) => `${groups.get(name).length} ${name}`).join(", ");
  return on(set(button, {title, "aria-pressed": isChosen}), "click", choose);
}

function matrixSection() {
  if (!data.subjects.length) return absent("verdicts", "spmdcheck check --json > .spmdcheck/check.json");
  const order = [...TONES.keys()];
  const opOf = (subject) => subject.op ?? "no op";
  const subjects = data.subjects.toSorted(
    (a, b) => order.indexOf(standingOf(a)) - order.indexOf(standingOf(b)) || (opOf(a) > opOf(b)) - (opOf(a) < opOf(b)),
  );
  const search = on(
    set(el("input"), {id: "filter", type: "search", placeholder: "gather, P(sum), my.rules"}),
    "input",
    update,
  );
  const verdict = menu("verdict", ["any", "holds", "refuted", "vacuous"], update);
  const kind = menu("kind", ["all", ...new Set(subjects.map(kindOf))], update);
  const covers = [
    "any",
    ...["with", "without"].flatMap((word) => KINDS.map(([, name]) => `${word} ${name.toLowerCase()}`)),
  ];
  const cover = menu("cover", covers, update);
  const [ops, count, rows] = [el("div.ops"), set(el("p.muted"), {role: "status"}), el("div")];
  let chosenOp = null;

  function isCovered(subject) {
    const at = cover.selectedIndex - 1;
    return at < 0 || (subject.coverage && subject.coverage[KINDS[at % KINDS.length][0]] > 0 === at < KINDS.length);
  }

  function update() {
    const words = search.value.toLowerCase().split(/\s+/);
    const matching = subjects.filter((subject) => {
      subject.words ??= `${subject.op} ${subject.rule} ${placeOf(subject)}`.toLowerCase();
      return (
        words.every((word) => subject.words.includes(word)) &&
        isCovered(subject) &&
        ["any", subject.verdict].includes(verdict.value) &&
        ["all", kindOf(subject)].includes(kind.value)
      );
    });
    const byOp = grouped(matching, opOf);
    if (!byOp.has(chosenOp)) chosenOp = null;
    fill(
      ops,
      [...byOp].map(([op, own], position) =>
        opButton(op, own, op === chosenOp, () => {
          chosenOp = op === chosenOp ? null : op;
          update();
          ops.children[position].focus();
        }),
      ),
    );
    const shown = byOp.get(chosenOp) ?? matching;
    fill(
      count,
      `${whole(shown.length)} of ${whole(subjects.length)} match. Each percentage is of the cases tried. ` +
        "“Holds” means that no counterexample was found; only “proved” is a proof.",
    );
    fill(
      rows,
      shown.length > 0 &&
        table(
          [
            ["Rule", "wide", ruleCell],
            ["Verdict", "", verdictBadge],
            ["Cases", "number", (subject) => whole(subject.checks)],
            ...KINDS.map((each) => [each[1], "heat", (subject) => heatCell(subject, each)]),
          ],
          shown,
          20,
        ),
    );
  }
  update();
  const controls = el(
    "div.controls",
    labelled("Filter", search),
    labelled("Verdict", verdict),
    labelled("Show", kind),
    labelled("Cases covered", cover),
  );
  return el("div.card.stack", controls, ops, el("div", count, rows));
}
