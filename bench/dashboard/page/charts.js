// Chart.js, in the colours of the theme.

const hasCharts = typeof Chart !== "undefined";

/** Each canvas, with the function that gives its settings. */
const charts = new Map();

/** Chart.js's own would follow the page to no width, as a full-page screenshot takes it for a moment, and be blank. */
const resizer = new ResizeObserver((entries) => {
  for (const {target} of entries) {
    if (target.clientWidth > 0) Chart.getChart(target.firstChild)?.resize(target.clientWidth, target.clientHeight);
  }
});

const colour = (name) =>
  getComputedStyle(document.documentElement)
    .getPropertyValue("--" + name)
    .trim();

/** `drawCharts` fills it, once it is in the page. */
function chart(description, settings, height = 270) {
  if (!hasCharts) return el("p.muted", "There is no chart, since spmdcheck was built without Chart.js.");
  const canvas = set(el("canvas"), {role: "img", "aria-label": description});
  charts.set(canvas, settings);
  const holder = el("div.chart", canvas);
  holder.style.height = height + "px";
  return holder;
}

/** Draws the new charts, or with `again` all of them, and frees those that have left the page. */
function drawCharts(again = false) {
  if (!hasCharts) return;
  Object.assign(Chart.defaults, {
    color: colour("muted"),
    borderColor: colour("line"),
    animation: false,
    locale: "en",
    responsive: false,
    maintainAspectRatio: false,
  });
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  for (const [canvas, settings] of charts) {
    if (again || !canvas.isConnected) Chart.getChart(canvas)?.destroy();
    if (!canvas.isConnected) {
      charts.delete(canvas);
      resizer.unobserve(canvas.parentNode);
    } else if (!Chart.getChart(canvas)) {
      Object.assign(canvas, {width: canvas.parentNode.clientWidth, height: canvas.parentNode.clientHeight});
      new Chart(canvas, settings());
      resizer.observe(canvas.parentNode);
    }
  }
}

const POINTS = ["circle", "triangle", "rect", "rectRot"];

/** Each hue has a shape of its own too, for readers who cannot tell the colours apart. */
function series(label, hue, points, more = {}) {
  const paint = colour("c" + (hue % 8));
  return {
    label,
    data: points,
    borderColor: paint,
    backgroundColor: paint,
    borderWidth: 2,
    clip: false,
    pointStyle: POINTS[hue % POINTS.length],
    pointRadius: 4,
    pointHitRadius: 10,
    ...more,
  };
}

function axis(title, text, more = {}) {
  return {
    title: {display: Boolean(title), text: title},
    grid: {color: colour("line"), borderColor: colour("line")},
    ...more,
    ticks: {maxRotation: 0, ...(text && {callback: text}), ...more.ticks},
  };
}

/** From one round number to another, with ticks only at those. */
function logAxis(title, text, values) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const steps = most / least > 300 ? [1] : [1, 2, 5];
  const round = [];
  for (let power = Math.floor(Math.log10(least)) - 1; power <= Math.log10(most) + 2; ++power) {
    round.push(...steps.map((step) => step * 10 ** power));
  }
  const ticks = round.slice(
    round.findLastIndex((at) => at <= least),
    round.findIndex((at) => at > most) + 1,
  );
  return axis(title, text, {
    type: "logarithmic",
    min: ticks[0],
    max: ticks.at(-1),
    afterBuildTicks: (scale) => {
      scale.ticks = ticks.map((value) => ({value}));
    },
  });
}

/** `tip` gives the lines of a tooltip, from a point's own datum. */
function chartOptions(scales, tip, more = {}) {
  const labels = {usePointStyle: true, boxWidth: 7, boxHeight: 7};
  const callbacks = {title: () => "", label: (item) => tip(item.raw, item.dataset.label)};
  return {scales, plugins: {legend: {position: "bottom", labels}, tooltip: {callbacks}}, ...more};
}

const clipped = (text = "", most = 28) => (text.length > most ? text.slice(0, most - 1) + "…" : text);
