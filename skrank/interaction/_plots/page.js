"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const config = { responsive: true, displaylogo: false, showSendToCloud: false, scrollZoom: true };
const margin = { t: 30, r: 10, b: 40, l: 50 };
const shades = ["#c2df23", "#52c569", "#1e9b8a", "#2d708e", "#433e85", "#440154"];
const scale = shades.map((shade, k) => [k / (shades.length - 1), shade]);
const steps = Array.from({ length: 21 }, (_, k) => k / 20);
const MOST_LABELS = 40;

// plotly reads some tags in its text, so users' text is escaped for it.
const literal = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const brief = (x) => (Number.isInteger(x) ? x.toLocaleString("en") : x.toPrecision(3));
const namesOf = (i) => data.ends[i].map((node) => data.names[node]);
const placesOf = (i) => data.ends[i].map((node) => data.places[node]);
const callOut = (i) =>
  `${namesOf(i).map(literal).join(" × ")}<br>${data.measure}: ${brief(data.strengths[i])}`;
const onRing = (place, r = 1) => [r * Math.sin(2 * Math.PI * place), r * Math.cos(2 * Math.PI * place)];
const ticks = (labels) => ({ tickvals: labels.map((_, k) => k), ticktext: labels.map(literal), automargin: true, showgrid: false, zeroline: false });
const nodesOf = (shown) => [...new Set(shown.flatMap((i) => data.ends[i]))].slice(0, MOST_LABELS).sort((a, b) => a - b);

function labels(shown) {
  if (data.spans.length) return data.spans.slice(0, 100).map(([name, [a, b]]) => [(a + b) / 2, name]);
  return nodesOf(shown).map((node) => [data.places[node], data.names[node]]);
}

// One trace for each shade, since a trace for each link would be slow.
function curves(shown, pointsOf) {
  const high = data.strengths[shown[0]], low = data.strengths[shown.at(-1)];
  const traces = shades.map((color) => ({ x: [], y: [], text: [], customdata: [], mode: "lines", line: { color, width: 1.5 }, hoverinfo: "text" }));
  for (const i of shown) {
    const share = high > low ? (data.strengths[i] - low) / (high - low) : 1;
    const trace = traces[Math.round(share * (shades.length - 1))], text = callOut(i);
    for (const [x, y] of [...pointsOf(i), [null, null]]) {
      trace.x.push(x), trace.y.push(y), trace.text.push(text), trace.customdata.push(i);
    }
  }
  const marker = { color: [low, high], colorscale: scale, colorbar: { title: { text: data.measure }, thickness: 12 } };
  return [...traces, { x: [null], y: [null], mode: "markers", marker, hoverinfo: "skip" }];
}

function strengthAxes(shown) {
  const named = labels(shown);
  const band = ([, [x0, x1]]) => ({ type: "rect", x0, x1, y0: 0, y1: 1, yref: "paper", fillcolor: "#f0f0f0", line: { width: 0 }, layer: "below" });
  const shapes = data.spans.slice(0, 100).filter((_, k) => k % 2).map(band);
  if (data.line !== null) {
    shapes.push({ type: "line", x0: 0, x1: 1, y0: data.line, y1: data.line, line: { dash: "dash", width: 1 }, label: { text: "Adjusted p = 0.05", textposition: "end" } });
  }
  const xaxis = { ...ticks(named.map(([, name]) => name)), tickvals: named.map(([place]) => place), range: [0, 1] };
  return { xaxis, yaxis: { title: { text: data.measure }, rangemode: "tozero" }, shapes };
}

const views = {
  circular(shown) {
    const traces = curves(shown, (i) => {
      const [a, b] = placesOf(i).map((place) => onRing(place));
      const pull = 0.4 * (1 - Math.hypot(a[0] - b[0], a[1] - b[1]) / 2) ** 2;
      return steps.map((t) => [0, 1].map((k) => (1 - t) ** 2 * a[k] + 2 * t * (1 - t) * pull * (a[k] + b[k]) + t ** 2 * b[k]));
    });
    const xy = (points) => ({ x: points.map((p) => p[0]), y: points.map((p) => p[1]), hoverinfo: "skip" });
    for (const [, [a, b]] of data.spans.slice(0, 100)) {
      traces.push({ ...xy(steps.map((t) => onRing(a + t * (b - a), 1.03))), mode: "lines", line: { color: "#888", width: 6 } });
    }
    const named = labels(shown);
    traces.push({
      ...xy(named.map(([place]) => onRing(place, 1.06))),
      mode: "text",
      text: named.map(([, name]) => literal(name)),
      textposition: named.map(([place]) => `${Math.abs(place - 0.5) > 0.25 ? "top" : "bottom"} ${place > 0.5 ? "left" : "right"}`),
    });
    const axis = () => ({ visible: false, range: [-1.3, 1.3] });
    return [traces, { xaxis: axis(), yaxis: { ...axis(), scaleanchor: "x" } }];
  },
  linear(shown) {
    const arch = (i) => {
      const [a, b] = placesOf(i);
      return steps.map((t) => [(a + b) / 2 + ((a - b) / 2) * Math.cos(Math.PI * t), data.strengths[i] * Math.sin(Math.PI * t)]);
    };
    return [curves(shown, arch), strengthAxes(shown)];
  },
  manhattan(shown) {
    const twice = shown.flatMap((i) => [i, i]);
    const points = { x: shown.flatMap(placesOf), y: twice.map((i) => data.strengths[i]), text: twice.map(callOut) };
    return [[{ ...points, customdata: twice, mode: "markers", hoverinfo: "text" }], strengthAxes(shown)];
  },
  heatmap(shown) {
    const nodes = nodesOf(shown), links = nodes.map(() => nodes.map(() => null));
    for (const i of shown) {
      const [a, b] = data.ends[i].map((node) => nodes.indexOf(node));
      if (a >= 0 && b >= 0) links[a][b] = links[b][a] = i;
    }
    const each = (f) => links.map((row) => row.map((i) => (i === null ? null : f(i))));
    const trace = { type: "heatmap", z: each((i) => data.strengths[i]), text: each(callOut), customdata: links, colorscale: scale, hoverinfo: "text", hoverongaps: false };
    const axis = () => ticks(nodes.map((node) => data.names[node]));
    return [[trace], { xaxis: axis(), yaxis: { ...axis(), autorange: "reversed" } }];
  },
};

function openPair(i) {
  const view = data.views[i], names = namesOf(i);
  byId("chosen").textContent = `Pair ${i}: ${names.join(" × ")}`;
  byId("facts").textContent = Object.entries(data.numbers).map(([key, all]) => `${key} ${brief(all[i])}`).join(", ");
  const text = view.values.map((row, a) => row.map((x, b) => `${x === null ? "" : brief(x)}<br>n = ${view.counts[a][b]}`));
  const axis = (side) => ({ ...ticks(view.levels[side]), title: { text: literal(names[side]) } });
  const table = { type: "heatmap", z: view.values, text, texttemplate: "%{text}", hoverinfo: "text", colorscale: [[0, "#f7fbff"], [1, "#4292c6"]], showscale: false };
  const title = { text: literal(view.measure), font: { size: 14 } };
  byId("roc").hidden = !view.curves.length;
  Plotly.react("cells", [table], { margin, title, xaxis: axis(1), yaxis: { ...axis(0), autorange: "reversed" } }, config);
  if (!view.curves.length) return;
  const traces = view.curves.map(([x, y], k) => ({ x, y, name: literal(["The pair", ...names][k]) }));
  const axes = { xaxis: { title: { text: "1 − specificity" } }, yaxis: { title: { text: "Sensitivity" } } };
  Plotly.react("roc", traces, { margin, ...axes, legend: { x: 1, y: 0, xanchor: "right" } }, config);
}

function cellsOf(tag, texts) {
  return texts.map((textContent) => Object.assign(document.createElement(tag), { textContent }));
}

function rowOf(i) {
  const row = document.createElement("tr");
  row.append(...cellsOf("td", [i, ...namesOf(i), ...Object.values(data.numbers).map((all) => brief(all[i]))]));
  row.tabIndex = 0;
  row.onclick = () => openPair(i);
  row.onkeydown = (event) => event.key === "Enter" && openPair(i);
  return row;
}

function draw() {
  const wanted = byId("name").value.toLowerCase(), least = parseFloat(byId("least").value);
  const matches = (i) => !(data.strengths[i] < least) && namesOf(i).some((name) => name.toLowerCase().includes(wanted));
  const shown = [...data.ends.keys()].filter(matches).slice(0, Math.max(byId("most").value, 0) || Infinity);
  byId("count").textContent = `${brief(shown.length)} of the best ${brief(data.ends.length)} pairs, from ${brief(data.nTested)} tried`;
  byId("rows").replaceChildren(...shown.map(rowOf));
  const kind = byId("kind").value, [traces, layout] = views[kind](shown);
  return Plotly.react("overview", traces, { margin, showlegend: false, hovermode: "closest", uirevision: kind, ...layout }, config);
}

byId("measure").textContent = data.measure;
byId("header").append(...cellsOf("th", ["pair", "first", "second", ...Object.keys(data.numbers)]));
byId("controls").oninput = draw;
draw().then((plot) => plot.on("plotly_click", ({ points: [point] }) => Number.isInteger(point.customdata) && openPair(point.customdata)));
openPair(0);
