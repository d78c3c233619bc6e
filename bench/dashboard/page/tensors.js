// A counterexample's tensors: a row for each, and a column for the whole and for each rank.

/** By their numbers in drawing.cpp. */
const MARKS = [
  ["", ""],
  ["wrong", "wrong"],
  ["differs", "differs, as a tie may"],
  ["wanted", "the right value"],
];

function inHue(element, hue) {
  element.style.setProperty("--rank", `var(--c${hue})`);
  return element;
}

function tensorCell([text, rank, mark], hues) {
  const [kind, meaning] = MARKS[mark];
  const cell = el(`span.cell.${kind}.${hues.has(rank) ? "owned" : ""}`, text);
  cell.title = phrase(rank >= 0 && `rank ${rank}`, meaning);
  return hues.has(rank) ? inHue(cell, hues.get(rank)) : cell;
}

function tensor(grid, hues) {
  if (!grid?.rows) return grid?.fails ? badge("bad", "fails") : el("span.muted", "–");
  const cells = grid.rows.map((row, i) => [
    i > 0 && grid.plane && (grid.firstRow + i) % grid.plane === 0 && el("span.gap"),
    row.map((cell) => tensorCell(cell, hues)),
  ]);
  const box = el(
    "div.grid." + (grid.shouldBe ? "misshapen" : ""),
    grid.rows.length ? cells : el("span.muted", "empty"),
  );
  box.style.gridTemplateColumns = `repeat(${grid.rows[0]?.length ?? 1}, max-content)`;
  box.title = "shape " + grid.shape;
  return el(
    "div.tensor",
    box,
    grid.shouldBe && el("div.note.bad", `${grid.shape} should be ${grid.shouldBe}`),
    grid.from && el("div.note.muted", `only ${grid.from} to ${grid.to}`),
  );
}

function drawing({size, ranks, figures}) {
  const hues = new Map(ranks.map(({rank}, hue) => [rank, hue]));
  const shown = size > 1 ? ranks : [];
  const rankName = ({rank, at}) => `rank ${rank}${at ? " " + at : ""}`;
  const slot = (label, grid) => set(el("td", tensor(grid, hues)), {"data-label": label});
  const heading = (name, about) => set(el("th", name, about && el("div.muted", about)), {scope: "row"});
  const wholeName = size > 1 ? "whole" : "";

  const rows = figures.map((each) => {
    const shape = (each.whole ?? each.expected)?.shape;
    const dtype = !["float64", "int64"].includes(each.dtype) && each.dtype;
    return [
      el(
        "tr." + (each.expected ? "output" : ""),
        heading(each.name, phrase(size > 1 && each.placements, shape === "[]" ? "scalar" : shape, dtype)),
        slot(wholeName, each.whole),
        each.pieces?.map((piece, i) => slot(rankName(shown[i]), piece)),
      ),
      each.expected &&
        el("tr", heading("expected", each.expected.shape !== shape && each.expected.shape), slot("", each.expected)),
    ];
  });
  const head =
    size > 1 &&
    el(
      "thead",
      el(
        "tr",
        el("td"),
        el("th.muted", wholeName),
        shown.map((each, hue) => el("th", inHue(el("span.swatch"), hue), rankName(each))),
      ),
    );
  return [
    el("div.scroll", el("table.drawing", head, el("tbody", rows))),
    size > ranks.length && el("p.muted", `${ranks.length} of ${size} ranks are shown.`),
  ];
}

/** Whether it needs more than half of the page. The measure is in characters, and a column has a least width. */
function isWide({figures}) {
  const width = (grid) => Math.max(13, 4 + sum(grid?.rows?.[0] ?? [], ([text]) => Math.max(4, text.length + 2)));
  return figures.some((each) => width(each.whole ?? each.expected) + sum(each.pieces ?? [], width) > 56);
}

function drawingKey() {
  const sample = (kind, meaning, hue) => el("span", inHue(el("span.cell." + kind, "7"), hue), meaning);
  return el(
    "div.key",
    sample("owned", "held by the rank of this colour", 0),
    sample("", "not sharded", 0),
    MARKS.slice(1).map(([kind, meaning]) => sample(kind, meaning, 0)),
  );
}
