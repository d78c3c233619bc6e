// Fuzzing, mutation and audits.

const featuresOf = (target) => target.features.at(-1)?.[1] ?? 0;
const lastGainOf = (target) => target.features.at(-1)?.[0] ?? 0;

/** The features of all the targets together, at each time that one of them gained. */
function curve(targets, end) {
  const gains = targets.flatMap(({features}) =>
    features.map(([x, count], i) => [x, count - (features[i - 1]?.[1] ?? 0)]),
  );
  let y = 0;
  const points = gains.sort((a, b) => a[0] - b[0]).map(([x, gain]) => ({x, y: (y += gain)}));
  return [{x: 0, y: 0}, ...points, {x: Math.max(end, points.at(-1)?.x ?? 0), y}];
}

function coverageChart(description, curves) {
  const end = Math.max(...curves.map(([, points]) => points.at(-1).x));
  const [seconds, unit] = end > 7200 ? [3600, "Hours"] : end > 180 ? [60, "Minutes"] : [1, "Seconds"];
  return chart(
    description,
    () => ({
      type: "line",
      data: {
        datasets: curves.map(([name, points], hue) =>
          series(
            clipped(name, 36),
            hue,
            points.map(({x, y}) => ({x: x / seconds, y})),
            {stepped: true, pointRadius: 0},
          ),
        ),
      },
      options: chartOptions(
        {
          x: axis(unit + " into the campaign", figure, {type: "linear", min: 0}),
          y: axis("Features reached", brief, {min: 0}),
        },
        ({x, y}, name) => `${name}: ${whole(y)} at ${duration(x * seconds)}`,
        {interaction: {mode: "nearest", intersect: false}},
      ),
    }),
    280,
  );
}

function fuzzSection() {
  const {campaigns} = data;
  if (!campaigns.length) return absent("campaigns", "spmdcheck fuzz --time 10m --json > .spmdcheck/fuzz.json");
  const [MOST_CAMPAIGNS, MOST_TARGETS] = [8, 5];
  const [totals, targetChart, rows] = [el("div"), el("div"), el("div")];
  const choice = menu(
    "campaign",
    campaigns.map((each) => each.source),
    () => {
      update();
      drawCharts();
    },
  );
  const search = on(set(el("input"), {id: "target", type: "search", placeholder: "kernel-"}), "input", () => {
    update();
    drawCharts();
  });
  choice.selectedIndex = campaigns.length - 1;

  function update() {
    const campaign = campaigns[choice.selectedIndex];
    const matching = ({targets}) =>
      targets.filter(({name = ""}) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
    const targets = matching(campaign).sort((a, b) => featuresOf(b) - featuresOf(a));
    const compared = campaigns
      .slice(0, choice.selectedIndex + 1)
      .slice(-MOST_CAMPAIGNS)
      .reverse();
    fill(
      totals,
      coverageChart(
        "Coverage of each campaign",
        compared.map((each) => [each.source, curve(matching(each), each.seconds)]),
      ),
    );
    fill(
      targetChart,
      targets.length === 0
        ? el("p.muted", "No target matches.")
        : coverageChart(
            "Coverage of each target",
            targets.slice(0, MOST_TARGETS).map((each) => [each.name, curve([each], campaign.seconds)]),
          ),
    );
    fill(
      rows,
      table(
        [
          ["Target", "wide", (each) => el("code", each.name)],
          ["Runs", "number", (each) => whole(each.runs)],
          ["Time", "number", (each) => duration(each.seconds)],
          ["Features", "number", (each) => whole(featuresOf(each))],
          ["Corpus", "number", (each) => whole(each.corpus)],
          ["Last gain at", "number", (each) => each.features.length > 0 && duration(lastGainOf(each))],
        ],
        targets,
        8,
      ),
    );
  }
  update();
  return el(
    "div.stack",
    el("div.controls", labelled("Targets", search), campaigns.length > 1 && labelled("Campaign", choice)),
    el("div.columns", card("The targets together", totals), card("Those that reach most", targetChart)),
    card("", el("p.muted", "A target that was still gaining late could use more time."), rows),
  );
}

function mutantText(mutant) {
  return [
    el("div.muted", phrase(`${mutant.file}:${mutant.line}`, spaced(mutant.change))),
    el("div", el("code", "− ", mutant.original)),
    el("div", el("code", "+ ", mutant.mutant)),
  ];
}

const mutantsWith = (mutation, fate) => mutation.uncaught.filter((mutant) => mutant.fate === fate);
const fateCount = (counts, fate) =>
  sum(
    counts.filter((each) => each.fate === fate),
    (each) => each.count,
  );
const catchRate = (rate) => Math.floor(10000 * rate + 1e-6) / 100 + "%";

function mutationCard(mutation) {
  const fates = ["caught", "missed", "survived", "vacuous", "invalid"];
  const listed = (fate, title) => {
    const mutants = mutantsWith(mutation, fate);
    return mutants.length > 0 && folded(`${title} (${whole(mutants.length)})`, list(mutants, 20, mutantText));
  };
  return card(
    mutation.source,
    el(
      "p",
      `${whole(fateCount(mutation.counts, "caught"))} of ${counted(
        sum(mutation.counts, (each) => each.count),
        "mutant",
      )} caught`,
      "catchRate" in mutation && `, which is ${catchRate(mutation.catchRate)} of those known to be wrong`,
      "median" in mutation && `; half within ${counted(mutation.median, "case")}, all within ${whole(mutation.most)}`,
      ".",
    ),
    table(
      [
        ["Change", "wide", ([change]) => spaced(change)],
        ...fates.map((fate) => [
          fate[0].toUpperCase() + fate.slice(1),
          "number",
          ([, counts]) => whole(fateCount(counts, fate)),
        ]),
      ],
      [...grouped(mutation.counts, (each) => each.change)],
    ),
    listed("missed", "Wrong, and caught only by the recheck"),
    listed("survived", "These hold too: each is right, or a hole in the search"),
  );
}

function mutationSection() {
  if (!data.mutations.length) return absent("mutation results", "spmdcheck mutate --json > .spmdcheck/mutate.json");
  return el("div.columns", data.mutations.map(mutationCard));
}

function auditCard(audit) {
  const findingsIn = (op) => audit.findings.filter((each) => each.op === op || each.others.includes(op)).length;
  const ops = audit.ops
    .map((each) => ({...each, findings: findingsIn(each.op)}))
    .sort((a, b) => b.findings - a.findings);
  return card(
    audit.framework,
    el(
      "p",
      `${counted(audit.findings.length, "finding")} in ${counted(
        sum(ops, (each) => each.cases),
        "case",
      )} of ${counted(ops.length, "op")}.`,
    ),
    table(
      [
        ["Op", "wide", (each) => el("code", each.op)],
        ["Findings", "number", (each) => (each.findings ? link("faults", badge("bad", each.findings)) : "0")],
        ["Cases", "number", (each) => whole(each.cases)],
        ["Claims", "number", (each) => whole(each.claims)],
      ],
      ops,
      8,
    ),
    audit.latent.length > 0 &&
      folded(
        `Wrong strategies that were offered and not chosen (${audit.latent.length})`,
        list(audit.latent, 20, (label) => el("code", label)),
      ),
    audit.skipped.length > 0 &&
      folded(
        `Ops that were skipped (${audit.skipped.length})`,
        list(audit.skipped, 20, (each) => [el("code", each.op), " ", el("span.muted", each.reason)]),
      ),
  );
}

function auditSection() {
  if (!data.audits.length) return absent("audits", "spmdcheck audit torch --json > .spmdcheck/audit.json");
  return el("div.columns", data.audits.map(auditCard));
}
