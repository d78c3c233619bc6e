// Puts the sections together.

function sourcesSection() {
  return [
    card(
      "",
      table(
        [
          ["File", "wide", (source) => el("code", source.name)],
          ["Command", "", (source) => source.command],
          ["Run", "", (source) => source.about],
        ],
        data.sources,
        10,
      ),
    ),
    el(
      "p.muted",
      `Written by spmdcheck ${data.version}.`,
      hasCharts && ` Charts by Chart.js ${Chart.version}, under the MIT License.`,
    ),
  ];
}

/** The theme is the system's, until the button chooses the other. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = set(el("button"), {id: "theme"});
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    fill(button, isDark ? "Light" : "Dark");
    drawCharts(true);
  };
  on(system, "change", () => apply(system.matches));
  apply(system.matches);
  return on(button, "click", () => apply(document.documentElement.dataset.theme !== "dark"));
}

const SECTIONS = [
  ["rules", "Ops and rules", matrixSection],
  ["faults", "Counterexamples", faultsSection],
  ["speed", "Kernel speed", speedSection],
  ["fuzzing", "Fuzzing", fuzzSection],
  ["mutation", "Mutation", mutationSection],
  ["audits", "Audits", auditSection],
  ["sources", "Sources", sourcesSection],
];

fill(
  document.querySelector("nav"),
  SECTIONS.map(([id, title]) => link(id, title)),
  themeButton(),
);
fill(
  document.querySelector("main"),
  summarySection(),
  SECTIONS.map(([id, title, build]) => set(el("section", el("h2", title), build()), {id})),
);
drawCharts();
