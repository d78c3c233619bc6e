// The top of the page: what is broken, and what got slower.

const MOST_HEADLINES = 5;

function headline(id, tone, title, ...children) {
  return set(el("div.card.headline", el("h2", title), children), {id, style: `--tone: var(--${tone})`});
}

function brokenCard() {
  const fresh = faults.filter((fault) => !fault.known);
  const missed = data.mutations.flatMap((mutation) => mutantsWith(mutation, "missed"));
  const items = [
    ...fresh.map((fault) => () => [
      faultBadge(fault),
      " ",
      link(fault.id, el("code", fault.title)),
      el("div.muted", phrase(fault.place, fault.message?.split("\n")[0])),
    ]),
    ...missed.map((mutant) => () => [
      badge("warn", "missed mutant"),
      " ",
      link("mutation", el("code", mutant.mutant)),
      el("div.muted", `${mutant.file}:${mutant.line}`),
    ]),
  ];
  const nouns = {rules: "rule", claims: "claim", kernels: "kernel fault", programs: "program"};
  const kinds = grouped([...fresh, ...missed], (each) =>
    each.subject ? nouns[kindOf(each.subject)] : each.fate ? "missed mutant" : "framework fault",
  );
  const known = faults.length - fresh.length;
  const isJudged = data.sources.some((source) => source.command !== "bench");
  const [tone, title] = items.length
    ? ["bad", `${whole(items.length)} broken`]
    : data.skipped.length
      ? ["warn", "Nothing broken in the files that could be read"]
      : known
        ? ["good", "Nothing newly broken"]
        : ["good", isJudged ? "Nothing broken" : "No timed kernel is wrong"];
  return headline(
    "broken",
    tone,
    title,
    items.length > 0 && el("p.muted", phrase(...[...kinds].map(([noun, own]) => counted(own.length, noun)))),
    items.length + known === 0 && el("p.muted", "No counterexample was found. That is not a proof."),
    known > 0 &&
      el(
        "p.muted",
        link("faults", counted(known, "known failure")),
        known > 1 ? " are not counted." : " is not counted.",
      ),
    list(items, MOST_HEADLINES, (build) => build()),
  );
}

function showTiming(machine, timing) {
  const choose = (choice, position) => {
    choice.selectedIndex = position;
    choice.dispatchEvent(new Event("change"));
  };
  if (data.machines.length > 1) choose(document.getElementById("machine"), data.machines.indexOf(machine));
  choose(document.getElementById("workload"), workloadsOf(machine).indexOf(timing.workload));
}

function slowerCard() {
  const compared = data.machines.flatMap((machine) =>
    machine.timings.filter((timing) => timing.change).map((timing) => ({machine, timing})),
  );
  if (!compared.length) {
    return headline(
      "slower",
      "muted",
      "No speeds to compare",
      el("p.muted", "That takes runs of ", el("code", "spmdcheck bench"), " at two commits, on one machine."),
    );
  }
  const having = (change) => compared.filter(({timing}) => timing.change === change);
  const ratio = ({timing}) => timing.seconds / timing.before;
  const slower = having("slower").sort((a, b) => ratio(b) - ratio(a));
  const byWorkload = grouped(slower, ({machine, timing}) => `${data.machines.indexOf(machine)} ${timing.workload}`);
  const noisy = having("too noisy").length;
  const [tone, title] = slower.length
    ? ["bad", `${whole(slower.length)} slower`]
    : noisy === compared.length
      ? ["warn", "Too noisy to compare"]
      : ["good", noisy ? "Nothing clearly slower" : "Nothing slower"];
  return headline(
    "slower",
    tone,
    title,
    el(
      "p.muted",
      `Of ${counted(compared.length, "timing")}: ${having("faster").length} faster, ` +
        `${having("same").length} the same, ${noisy} too noisy to tell.`,
    ),
    list([...byWorkload.values()], MOST_HEADLINES, ([{machine, timing}, ...others]) => [
      changeText(machine, timing),
      " ",
      on(link("workload", el("code", `${timing.workload} ${timing.variant}`)), "click", () =>
        showTiming(machine, timing),
      ),
      others.length > 0 && el("span.muted", ` and ${counted(others.length, "other variant")}`),
      el(
        "div.muted",
        phrase(
          `${duration(timing.before)} at ${runName(machine.runs[timing.against])}, ` +
            `${duration(timing.seconds)} at ${runName(machine.runs[timing.run])}`,
          machineName(machine),
        ),
      ),
    ]),
  );
}

function totals() {
  const tile = (id, value, name) => set(el("a.card", el("b", value), name), {href: "#" + id});
  const names = {rules: "rules hold", claims: "claims hold", kernels: "kernel rules hold", programs: "programs hold"};
  const holding = (subjects) => subjects.filter((subject) => subject.verdict === "holds").length;
  const proved = data.subjects.filter((subject) => subject.proof).length;
  const targets = data.campaigns.flatMap((campaign) => campaign.targets);
  const rated = data.mutations.filter((mutation) => "catchRate" in mutation).flatMap((mutation) => mutation.counts);
  const caught = fateCount(rated, "caught");
  return el(
    "div.totals",
    [...grouped(data.subjects, kindOf)].map(([kind, own]) =>
      tile("rules", `${whole(holding(own))} of ${whole(own.length)}`, names[kind]),
    ),
    proved > 0 && tile("rules", whole(proved), "of them proved"),
    data.subjects.length > 0 && tile("rules", brief(sum(data.subjects, (subject) => subject.checks)), "cases tried"),
    targets.length > 0 && tile("fuzzing", brief(sum(targets, (target) => target.runs)), "runs of the fuzzer"),
    caught > 0 &&
      tile("mutation", catchRate(caught / (caught + fateCount(rated, "missed"))), "of wrong mutants caught"),
  );
}

function summarySection() {
  const skipped =
    data.skipped.length > 0 &&
    headline(
      "skipped",
      "warn",
      counted(data.skipped.length, "file") + " skipped",
      list(data.skipped, MOST_HEADLINES, (message) => el("code", message)),
    );
  return el("section.stack", el("div.columns", brokenCard(), slowerCard()), skipped, totals());
}
