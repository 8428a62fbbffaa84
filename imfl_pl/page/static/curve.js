// The learning curve: a point for each round, with its interval.

import { percent } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [440, 210, 44, 20, 12, 42];

function shape(name, attributes, text) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  if (text) node.textContent = text;
  return node;
}

// Each point is {labels, value}, and may have `low` and `high`.
export function curve(points, title, top = 1) {
  const most = Math.max(1, ...points.map((point) => point.labels));
  const x = (labels) => LEFT + ((WIDTH - LEFT - RIGHT) * labels) / most;
  const y = (share) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - share / top);
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title, class: "curve" });
  for (const share of [0, 0.25, 0.5, 0.75, 1].map((part) => part * top)) {
    svg.append(shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(share), y2: y(share), class: "grid" }));
    svg.append(shape("text", { x: LEFT - 8, y: y(share) + 4, "text-anchor": "end" }, percent(share)));
  }
  for (const labels of new Set([0, Math.round(most / 2), most])) {
    svg.append(shape("text", { x: x(labels), y: y(0) + 18, "text-anchor": "middle" }, String(labels)));
  }
  svg.append(
    shape("text", { x: x(most / 2), y: HEIGHT - 4, "text-anchor": "middle" }, "Training texts that people labelled"),
  );
  for (const { labels, low, high } of points.filter((point) => "low" in point)) {
    svg.append(shape("line", { x1: x(labels), x2: x(labels), y1: y(low), y2: y(high), class: "interval" }));
  }
  svg.append(shape("polyline", { points: points.map((point) => `${x(point.labels)},${y(point.value)}`).join(" ") }));
  for (const point of points) svg.append(shape("circle", { cx: x(point.labels), cy: y(point.value), r: 3.5 }));
  return svg;
}
