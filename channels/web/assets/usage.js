// The usage page: tokens by day as a chart, and totals by model and by person.

import { empty, html, svg, table, tiles } from "./dom.js";

const DAY = 86_400_000;
const SERIES = [
  ["fresh", "Input", (sum) => Math.max(0, sum.input - sum.cached)],
  ["cached", "Cached input", (sum) => sum.cached],
  ["output", "Output", (sum) => sum.output],
];
const compact = new Intl.NumberFormat([], { notation: "compact" }).format;
const whole = new Intl.NumberFormat().format;
// Prices are in whatever currency the config uses.
const money = (amount) => amount.toFixed(amount < 1 ? 4 : 2);
const dayName = new Intl.DateTimeFormat([], { month: "short", day: "numeric", timeZone: "UTC" }).format;

function total(rows) {
  const sum = (key) => rows.reduce((soFar, row) => soFar + Number(row[key] ?? 0), 0);
  const priced = rows.filter((row) => row.cost !== null).length;
  const cost = priced ? `${priced < rows.length ? "> " : ""}${money(sum("cost"))}` : "no price";
  return { input: sum("input"), cached: sum("cached"), output: sum("output"), cost };
}

/** The top of the scale: a round number whose half is round too. */
function ceiling(most) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 10)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * magnitude).find((top) => top >= most);
}

/** Sizes are in percent, so the chart fits any width while its labels keep their size. */
function chart({ from, to, rows }) {
  const days = [];
  for (let time = Date.parse(from); time <= Date.parse(to); time += DAY) {
    days.push({ time, sum: total(rows.filter((row) => Date.parse(row.day) === time)) });
  }
  const top = ceiling(Math.max(...days.map(({ sum }) => sum.input + sum.output)));
  const slot = 100 / days.length;
  const gridLine = (share) => {
    const y = `${100 - share * 100}%`;
    return [svg("line", { x2: "100%", y1: y, y2: y }), svg("text", { x: -8, y, dy: 4 }, compact(top * share))];
  };
  const bar = ({ time, sum }, index) => {
    let y = 100;
    const parts = SERIES.map(([name, , count]) => {
      const height = (100 * count(sum)) / top;
      y -= height;
      const [x, width] = [`${slot * (index + 0.14)}%`, `${slot * 0.72}%`];
      return svg("rect", { class: name, x, width, y: `${y}%`, height: `${height}%` });
    });
    const labelled = (days.length - 1 - index) % 7 === 0;
    return svg("g", {},
      svg("title", {}, `${dayName(time)}: ${whole(sum.input)} in (${whole(sum.cached)} cached), ${whole(sum.output)} out`),
      parts,
      labelled && svg("text", { class: "day", x: `${slot * (index + 0.5)}%`, y: "100%", dy: 18 }, dayName(time)));
  };
  return html("figure", { class: "panel chart" },
    html("figcaption", {}, html("strong", {}, "Tokens a day"),
      SERIES.map(([name, label]) => html("span", { class: `key ${name}` }, label))),
    html("div", {}, svg("svg", { role: "img", "aria-label": `Tokens a day, from ${from} to ${to}` },
      [0, 0.5, 1].flatMap(gridLine), days.map(bar))));
}

function totalsBy(heading, rows, key) {
  const groups = [...Map.groupBy(rows, key)].map(([name, group]) => ({ name, ...total(group) }));
  groups.sort((a, b) => b.input + b.output - a.input - a.output);
  return table([heading, "Input", "Cached", "Output", "Cost"],
    groups.map(({ name, input, cached, output, cost }) => [name, ...[input, cached, output].map(whole), cost]));
}

export function usage(report) {
  if (!report.rows.length) return [empty("No model was called in the last 30 days.")];
  const { input, cached, output, cost } = total(report.rows);
  return [
    tiles([
      ["Input tokens", compact(input)],
      ["From the cache", `${Math.round((100 * cached) / (input || 1))}%`],
      ["Output tokens", compact(output)],
      ["Cost", cost],
    ]),
    chart(report),
    totalsBy("Model", report.rows, (row) => row.model),
    totalsBy("Person", report.rows, (row) => `${row.channel} ${row.person}`),
  ];
}
