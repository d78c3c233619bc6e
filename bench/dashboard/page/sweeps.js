// One workload: as its size, collisions, dtype and ranks vary, and over commits.

const SWEEPS = [
  {
    sweep: "size",
    title: "By size",
    unit: "Elements of the largest input",
    at: (timing) => timing.elements,
    isScale: true,
  },
  {sweep: "index", title: "By collision pattern", at: (timing) => spaced(timing.index)},
  {sweep: "dtype", title: "By dtype", at: (timing) => timing.dtype},
  {sweep: "ranks", title: "By ranks", unit: "Ranks", at: (timing) => timing.ranks, isOrdered: true},
];

/** Rates on a log scale, under the limit. `at` places a timing along `x`, or along `labels` if there are those. */
function rateChart(machine, description, timings, {at, x, labels, isJoined}) {
  const limitOf = (timing) => machine.runs[timing.run].copyRate / 1e9;
  const placed = timings.toSorted((a, b) => at(a) - at(b));
  const limits = [...grouped(placed, at)].map(([place, [timing]]) => ({x: place, y: limitOf(timing)}));
  // Points that no line joins stand side by side, so that one cannot hide another.
  const aside = (position, count) => (isJoined ? 0 : 0.14 * (position - (count - 1) / 2));
  const lines = () =>
    [...grouped(placed, (timing) => timing.implementation)].map(([key, own], position, all) =>
      series(
        implementationName(key),
        hueOf(key),
        own.map((timing) => ({x: at(timing) + aside(position, all.length), y: gigabytesPerSecond(timing), timing})),
        {showLine: isJoined, pointRadius: own.length > 40 ? 2 : isJoined ? 4 : 6},
      ),
    );
  const limit = () =>
    series("memory limit", 0, limits, {
      borderColor: colour("muted"),
      backgroundColor: colour("muted"),
      borderDash: [5, 4],
      borderWidth: 1.5,
      pointStyle: "line",
      pointRadius: limits.length > 1 ? 0 : 12,
    });
  const tip = ({timing, y}, name) =>
    timing ? [...timingTip(machine, timing, name), runAbout(machine.runs[timing.run])] : `${name}: ${figure(y)} GB/s`;
  const rates = [...timings.map(gigabytesPerSecond), ...timings.map(limitOf)];
  return chart(description, () => ({
    type: "line",
    data: {labels, datasets: [...lines(), limit()]},
    options: chartOptions({x: x(), y: logAxis("GB/s, higher is faster", figure, rates)}, tip, {parsing: false}),
  }));
}

/** The settings of a chart with a named place for each of `keys`. */
function alongNames(keys, keyOf, nameOf, unit, isJoined) {
  const ticks = isJoined ? {autoSkipPadding: 12} : {autoSkip: false};
  const text = (at) =>
    isJoined ? clipped(nameOf(keys[at]), 18) : clipped(nameOf(keys[at])).split(" ").reduce(wrapped, []);
  return {
    at: (timing) => keys.indexOf(keyOf(timing)),
    labels: keys.map(String),
    isJoined,
    x: () => axis(unit, text, {type: "category", offset: true, ticks}),
  };
}

function wrapped(lines, word) {
  return lines.length && lines.at(-1).length + word.length < 8
    ? [...lines.slice(0, -1), `${lines.at(-1)} ${word}`]
    : [...lines, word];
}

const isPlotted = (timing) => timing.seconds && timing.bytes > 0;

function sweepCard(machine, own, {sweep, title, unit, at, isScale, isOrdered}) {
  const run = own.find((timing) => timing.isLatest && timing.sweep === sweep)?.run;
  const inRun = own.filter((timing) => timing.run === run && isPlotted(timing) && at(timing));
  const varied = inRun.filter((timing) => timing.sweep === sweep);
  if (!varied.length) return null;
  // The base is one more point, unless the sweep has that point too.
  const joins = (base) =>
    !varied.some((timing) => timing.implementation === base.implementation && at(timing) === at(base));
  const timings = [...inRun.filter((timing) => timing.sweep === "base" && joins(timing)), ...varied];
  const keys = [...new Set(timings.map(at))];
  const settings = isScale
    ? {at, isJoined: true, x: () => logAxis(unit, brief, keys)}
    : alongNames(isOrdered ? keys.sort((a, b) => a - b) : keys, at, String, unit, Boolean(isOrdered));
  return card(
    title,
    rateChart(machine, title, timings, settings),
    run !== machine.runs.length - 1 && el("p.muted", "Last run at " + runAbout(machine.runs[run])),
  );
}

function historyCard(machine, own) {
  const bases = own.filter((timing) => timing.sweep === "base");
  const timings = bases.filter((timing) => isPlotted(timing) && timing.call === bases.at(-1).call);
  if (!timings.length) return null;
  const runs = [...new Set(timings.map((timing) => timing.run))];
  const settings = alongNames(
    runs,
    (timing) => timing.run,
    (run) => runName(machine.runs[run]),
    "",
    true,
  );
  return card(
    "Over commits",
    rateChart(machine, "Over commits", timings, settings),
    runs.length === 1 && el("p.muted", "Each later run on this machine adds a point."),
  );
}

function workloadView(machine, workload) {
  const own = machine.timings.filter((timing) => timing.workload === workload);
  const latest = own.filter((timing) => timing.isLatest && !timing.isBaseline);
  return [
    latest.some((timing) => timing.withheld) &&
      el("p.bad", "This kernel is wrong, so its times are withheld. See the ", link("faults", "counterexamples"), "."),
    el(
      "div.columns.charts",
      SWEEPS.map((sweep) => sweepCard(machine, own, sweep)),
      historyCard(machine, own),
    ),
    card(
      "",
      set(
        folded(
          "The figures of each variant",
          timingTable(machine, latest, ["Variant", "wide", (timing) => timingTitle(timing, timing.variant)]),
        ),
        hasCharts ? {} : {open: ""},
      ),
    ),
  ];
}
