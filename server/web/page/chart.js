// Draws the decisions per second.

// The classes of the three results, in the order in which the server counts them.
export const tones = ["allowed", "denied", "shadow"];

export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

// The chart shows the first of these spans, in seconds, that holds all of its points.
export const spans = [30, 60, 120, 300];

const margin = { left: 44, right: 4, top: 8, bottom: 22 };
const gridLines = 4;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 1.5, 2, 3, 5, 10].find((factor) => power * factor >= least);
}

// Each point is {age, rates}: seconds before now, and a rate for each tone. The oldest is first.
export function drawChart(svg, points) {
  const { width, height } = svg.getBoundingClientRect();
  const span = spans.find((seconds) => seconds >= (points[0]?.age ?? 0)) ?? spans.at(-1);
  const step = roundStep(Math.max(gridLines, ...points.flatMap((point) => point.rates)) / gridLines);
  const x = (age) => margin.left + (width - margin.left - margin.right) * (1 - age / span);
  const y = (rate) => margin.top + (height - margin.top - margin.bottom) * (1 - rate / (step * gridLines));

  const shapes = [];
  for (let i = 0; i <= gridLines; i++) {
    const level = y(i * step);
    shapes.push(
      shape("line", { x1: x(span), x2: x(0), y1: level, y2: level }),
      shape("text", { x: margin.left - 8, y: level + 4, "text-anchor": "end" }, compact(i * step)),
    );
  }
  for (const [age, anchor] of [[span, "start"], [span / 2, "middle"], [0, "end"]]) {
    shapes.push(shape("text", { x: x(age), y: height - 4, "text-anchor": anchor }, age ? `${age} s ago` : "now"));
  }
  tones.forEach((tone, i) => {
    if (!points.some((point) => point.rates[i] > 0)) return;
    const line = points.map((point) => `${x(point.age)},${y(point.rates[i])}`).join(" ");
    shapes.push(
      shape("polygon", { class: tone, points: `${x(points[0].age)},${y(0)} ${line} ${x(0)},${y(0)}` }),
      shape("polyline", { class: tone, points: line }),
    );
  });
  svg.replaceChildren(...shapes);
}
