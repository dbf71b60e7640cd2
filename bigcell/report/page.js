"use strict";
// No text of the user's reaches Plotly, which would read it as markup.
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const { unit, colours, charts } = data;
const BLUE = "#1558b0";

// The buttons are listed one by one, since the default set has one that uploads the chart.
const CONFIG = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
};

function plot(id, traces, layout) {
  const common = { margin: { l: 60, r: 10, t: 35, b: 45 }, showlegend: false, font: { family: "system-ui, sans-serif" } };
  if (element(id)) Plotly.react(id, traces, { ...common, ...layout }, CONFIG);
}

const heading = (text) => ({ text, x: 0, xanchor: "left", xref: "paper", font: { size: 15 } });
const axis = (text, more) => ({ title: { text }, zeroline: false, automargin: true, ...more });
const wholeTicks = (span) => (span < 8 ? { dtick: 1 } : { tickformat: ",d" });
const firstFrame = data.slides[0].t;
const lastFrame = data.slides.at(-1).t;
const frameAxis = (more) => axis("frame", { ...wholeTicks(lastFrame - firstFrame), ...more });

function decode(text, Type) {
  return new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
}

function showSlide() {
  const slide = data.slides[element("slider").value];
  const colouring = element("colouring").value;
  const ids = Array.from(decode(slide.ids, BigInt64Array), String);
  const points = decode(slide.points, Float32Array);
  const along = (index) => points.slice(index * ids.length, (index + 1) * ids.length);
  const tints = Array.from(decode(slide[colouring || "track"], Uint8Array), (index) => colours[index]);
  const sampled = ids.length < slide.count ? `, of which ${ids.length.toLocaleString("en")} have a dot` : "";
  const minutes = data.time_step ? ` (${+((slide.t * data.time_step) / 60).toPrecision(4)} min)` : "";
  element("frame").textContent =
    `Frame ${slide.t}${minutes}: ${slide.count.toLocaleString("en")} cell${slide.count === 1 ? "" : "s"}${sampled}`;

  const [low, high] = data.corners;
  const size = Math.max(4, Math.min(11, (250 * data.diameter) / Math.max(high[1] - low[1], high[2] - low[2])));
  for (const [view, down] of Object.entries({ xy: 1, xz: 0 })) {
    const dots = {
      x: along(2), y: along(down), text: ids, mode: "markers", visible: colouring !== "",
      marker: { color: tints, size, line: { color: "black", width: size > 5 ? 1 : 0 } },
      hovertemplate: `cell %{text}<br>x %{x:.1f}, ${view[1]} %{y:.1f} ${unit}<extra></extra>`,
    };
    const [from, to] = slide.corners ?? data.corners;
    const image = {
      source: slide[view], xref: "x", yref: "y", sizing: "stretch", layer: "below",
      x: from[2], y: from[down], sizex: to[2] - from[2], sizey: to[down] - from[down],
    };
    plot(view, [dots], {
      title: heading(data.flat ? "" : view === "xy" ? "From above (XY)" : "From the side (XZ)"),
      xaxis: axis(`x (${unit})`, { range: [low[2], high[2]], showgrid: false, constrain: "domain" }),
      yaxis: axis(`${view[1]} (${unit})`, {
        range: [high[down], low[down]], showgrid: false, scaleanchor: "x", constrain: "domain", constraintoward: "top",
      }),
      images: slide[view] ? [image] : [],
      plot_bgcolor: "black",
      uirevision: "kept",
    });
  }
}

function setUpSlider() {
  const slider = element("slider");
  let timer = null;
  slider.oninput = element("colouring").onchange = showSlide;
  element("play").onclick = () => {
    const advance = () => {
      slider.value = (+slider.value + 1) % data.slides.length;
      showSlide();
    };
    timer = timer ? clearInterval(timer) : setInterval(advance, data.slides.length > 20 ? 150 : 500);
    element("play").textContent = timer ? "Pause" : "Play";
  };
  for (const link of document.querySelectorAll("[data-frame]")) {
    link.onclick = () => {
      slider.value = data.slides.findIndex((slide) => slide.t === +link.dataset.frame);
      showSlide();
    };
  }
  showSlide();
}

function drawCharts() {
  const mode = charts.t.length < 60 ? "lines+markers" : "lines";
  const line = (y) => ({ x: charts.t, y, mode, line: { color: BLUE }, hovertemplate: "frame %{x}: %{y:,.4~r}<extra></extra>" });
  const band = (name, factor) => {
    const scaled = (suffix) => charts[name + suffix].map((value) => (value === null ? null : value * factor));
    const edge = { x: charts.t, mode: "lines", line: { width: 0 }, hoverinfo: "skip", connectgaps: true };
    return [
      { ...edge, y: scaled("_low") },
      { ...edge, y: scaled("_high"), fill: "tonexty", fillcolor: "rgba(21, 88, 176, 0.18)" },
      line(scaled("")),
    ];
  };
  const frames = () => frameAxis({ range: [firstFrame - 0.5, lastFrame + 0.5] });
  const chart = (id, title, label, traces, more) =>
    plot(id, traces, { title: heading(title), xaxis: frames(), yaxis: axis(label, { rangemode: "tozero", ...more }) });
  const counting = (values) => ({ ...wholeTicks(Math.max(...values)), range: [0, 1.08 * Math.max(1, ...values)] });

  chart("cells", "Cells", "cells", [line(charts.cells)], counting(charts.cells));
  const bars = { ...line(charts.divisions), type: "bar", marker: { color: BLUE } };
  chart("divisions", "Divisions", "per frame", [bars], counting(charts.divisions));
  chart("sizes", data.flat ? "Area" : "Volume", unit + (data.flat ? "²" : "³"), band("size", 1));
  const perMinute = data.time_step ? 60 / data.time_step : 1;
  chart("speeds", "Speed", `${unit} per ${data.time_step ? "minute" : "frame"}`, band("step", perMinute));

  const [[x0, dx], [top, dy]] = [charts.break_frames, charts.break_depths];
  const most = Math.max(1, ...charts.breaks.flat());
  const breaks = {
    type: "heatmap", z: charts.breaks, x0: x0 + (dx - 1) / 2, dx, y0: top + dy / 2, dy, zmin: 0, zmax: most,
    colorscale: [[0, "#f6f6f6"], [1e-6, "#fde3c8"], [1, "#b30000"]], colorbar: { thickness: 10, ...wholeTicks(most) },
    hovertemplate: `%{z} end or start near frame %{x:.0f}, at %{y:.3~r} ${unit}<extra></extra>`,
  };
  const depth = data.flat ? "y" : "depth z";
  chart("breaks", "Tracks that break inside the tissue", `${depth} (${unit})`, [breaks], { autorange: "reversed", rangemode: "normal" });
}

function drawTree() {
  const { track, lineage, born, last, mother, place, first_cell: firstCell, leaves } = data.tree;
  const branches = colours.map((color) => ({ x: [], y: [], mode: "lines", line: { color, width: 1.6 }, hoverinfo: "skip" }));
  track.forEach((_, row) => {
    const { x, y } = branches[lineage[row] % colours.length];
    if (mother[row] >= 0) {
      x.push(place[mother[row]], place[row]);
      y.push(last[mother[row]], last[mother[row]]);
    }
    x.push(place[row], place[row], null);
    y.push(born[row], last[row], null);
  });
  const starts = {
    x: place, y: born, mode: "markers", hoverinfo: "text",
    marker: { size: 4, color: lineage.map((number) => colours[number % colours.length]) },
    text: track.map((number, row) => `track ${number}, frames ${born[row]} to ${last[row]}<br>first cell ${firstCell[row]}`),
  };
  const slack = 0.02 * (lastFrame - firstFrame);
  plot("tree", [...branches.filter((branch) => branch.x.length), starts], {
    xaxis: {
      range: [-1, Math.min(leaves, 250)], showticklabels: false, showgrid: false, zeroline: false,
      rangeslider: { thickness: 0.1, yaxis: { rangemode: "fixed", range: [lastFrame + slack, firstFrame - slack] } },
    },
    yaxis: frameAxis({ range: [lastFrame + slack, firstFrame - slack], fixedrange: false }),
    hovermode: "closest",
  });
}

function setUpCorrections() {
  for (const dot of document.querySelectorAll("figure circle")) {
    dot.onclick = () => dot.closest("figure").querySelector("figcaption").append(` · ${dot.textContent}`);
  }
  const table = element("corrections");
  if (!table) return;
  for (const choice of document.querySelectorAll(".verdict input")) {
    choice.onchange = () => {
      const rows = table.value.split("\n").filter((row) => row && !row.endsWith(`link,${choice.name}`));
      table.value = [...rows, ...(choice.value ? [`${choice.value},${choice.name}`] : []), ""].join("\n");
    };
  }
  element("save").onclick = () => {
    const href = URL.createObjectURL(new Blob([table.value], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
  };
}

setUpCorrections();
setUpSlider();
drawCharts();
drawTree();
