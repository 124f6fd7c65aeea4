const [timeUnit, timeScale] = data.seconds > 2e5 ? ["days", 86400] : data.seconds > 1e4 ? ["hours", 3600]
  : data.seconds > 240 ? ["minutes", 60] : ["seconds", 1];
const FAR = 2; // A level more than this many times the data's height would flatten it.
const ink = "#1c2330", grey = "#596275";
const layerNames = {
  libraries: "libraries and files", shared: "shared memory", buffer: "buffer", data: "data", slack: "slack",
  unknown: "other", children: "children",
};

// The style sheet has the colours, so that a line and its badge cannot differ.
function colourOf(attribute, value) {
  const probe = document.body.appendChild(element("i", {[`data-${attribute}`]: value}));
  const colour = getComputedStyle(probe).getPropertyValue("--colour").trim();
  probe.remove();
  return colour;
}

const highest = (...curves) => curves.flat().reduce((top, y) => y > top ? y : top, 0);
const short = (text) => text.length > 36 ? `…${text.slice(-35)}` : text;

// Sizes in MiB over time in seconds. The axes fit `top` and `end`, and whatever is added near them.
class TimeChart {
  constructor(top, end = data.seconds) {
    Object.assign(this, {top, end, dataTop: top, traces: [], shapes: [], annotations: [], far: []});
    [this.unit, this.scale] = top >= 1024 ? ["GiB", 1024] : ["MiB", 1];
  }

  line(name, t, y, style, extra = {}) {
    this.traces.push({
      name: label(name), x: t.map((each) => each / timeScale), y: y.map((each) => each === null ? null : each / this.scale),
      mode: "lines", line: style, hovertemplate: `%{y:,.4~r} ${this.unit} at %{x:,.4~r} ${timeUnit}`, ...extra,
    });
  }

  shortPeaks(t, base, peaks) {
    if (!peaks?.some((y, index) => y > base[index] + 0.01 * this.dataTop)) return;
    this.line("", t, base, {width: 0}, {hoverinfo: "skip", hovertemplate: null, legendgroup: "peaks"});
    this.line("short peaks", t, peaks, {color: grey, width: 0.7}, {fill: "tonexty", fillcolor: "#f3dfe8", legendgroup: "peaks"});
  }

  note(text, position, color) {
    this.annotations.push({text: label(text), showarrow: false, bgcolor: "#ffffffcc", font: {color}, ...position});
  }

  // Returns whether it is near enough to be seen.
  level({text, y}, color) {
    const isNear = y <= FAR * this.dataTop;
    const position = {xref: "paper", x: 0, xanchor: "left", yanchor: "bottom"};
    this.line(text, [0, this.end], [y, y], {color, dash: "dash", width: 1.5}, {showlegend: false});
    if (isNear) {
      this.top = Math.max(this.top, y);
      this.note(text, {...position, y: y / this.scale}, color);
    } else {
      this.far.push(text.split(" ")[0]);
      this.note(`↑ ${text}, above this chart`, {...position, yref: "paper", y: 1, yanchor: "top", name: "far"}, color);
    }
    return isNear;
  }

  moment(text, seconds, color, xanchor) {
    const x = seconds / timeScale;
    this.shapes.push({type: "line", yref: "paper", x0: x, x1: x, y0: 0, y1: 1, line: {color, width: 1}});
    if (text) this.note(text, {x, yref: "paper", y: 1, yanchor: "bottom", xanchor}, color);
  }

  // The legend names each mark, where no two labels can collide.
  marks(name, marks, marker) {
    this.line(name, marks.map((mark) => mark.t), marks.map((mark) => mark.y), {}, {
      mode: "markers", marker, cliponaxis: false, text: marks.map((mark) => label(mark.text)),
      hovertemplate: `%{text} at %{x:,.4~r} ${timeUnit}<extra></extra>`,
    });
    this.end = Math.max(this.end, ...marks.map((mark) => mark.t));
  }

  peak(mark) {
    if (mark) this.marks(mark.text, [mark], {symbol: "diamond", size: 9, color: ink, line: {color: "white", width: 1}});
  }

  deaths(marks) {
    if (!marks.length) return;
    const text = marks.length > 1 ? `${marks.length} died` : marks[0].text;
    this.marks(text, marks, {symbol: "x", size: 13, color: "#000000", line: {color: "white", width: 1}});
    const [{t, y}] = marks, isLate = t > this.end / 2;
    const position = {x: t / timeScale, y: y / this.scale, yanchor: "bottom", yshift: 6, xanchor: isLate ? "right" : "left"};
    this.note(short(text), position, ink);
  }

  draw(id) {
    const axes = () => ({
      xaxis: {title: {text: timeUnit}, range: [0, 1.01 * this.end / timeScale]},
      yaxis: {title: {text: this.unit}, range: [0, 1.14 * (this.top || 1) / this.scale], rangemode: "tozero"},
    });
    const plot = draw(id, this.traces, "", "", {...axes(), shapes: this.shapes, annotations: this.annotations});
    if (!this.far.length) return;
    const out = `Zoom out to the ${this.far.join(" and the ")}`;
    const button = byId(id).appendChild(element("button", {class: "far"}, out));
    const edge = this.annotations.findIndex((note) => note.name === "far");
    button.onclick = () => {
      const {xaxis, yaxis} = axes();
      Plotly.relayout(plot, plot.layout.yaxis.autorange
        ? {"xaxis.range": xaxis.range, "yaxis.range": yaxis.range} : {"xaxis.autorange": true, "yaxis.autorange": true});
    };
    plot.on("plotly_relayout", () => {
      const visible = !plot.layout.yaxis.autorange;
      button.textContent = visible ? out : "Zoom back in";
      if (edge >= 0 && (plot.layout.annotations[edge].visible ?? true) !== visible) {
        Plotly.relayout(plot, {[`annotations[${edge}].visible`]: visible});
      }
    });
  }
}

function drawJob(job) {
  const chart = new TimeChart(highest(job.peak, job.top?.y));
  chart.line("total", job.t, job.own, {color: ink, width: 1.5}, {fill: "tozeroy", fillcolor: "#dde3ec"});
  chart.shortPeaks(job.t, job.own, job.peak);
  const isNear = job.limit && chart.level(job.limit, colourOf("verdict", "leak"));
  if (job.used) {
    const top = highest(job.used.y);
    if (isNear) chart.top = Math.max(chart.top, top);
    chart.line("counted against the limit", job.used.t, job.used.y, {color: grey, width: 1, dash: "dot"}, {showlegend: job.used.y.some((y) => y <= chart.top)});
  }
  chart.peak(job.top);
  chart.deaths(job.deaths);
  chart.draw("job");
}

function drawOverview() {
  const nodes = data.lines.map((place) => data.nodes[place]);
  const chart = new TimeChart(highest(...nodes.map((node) => node.peak ?? node.resident), ...data.bands.map((band) => band.high)));
  const seen = {};
  const style = (verdict) => {
    const count = seen[verdict] = (seen[verdict] ?? -1) + 1;
    const kinds = Object.keys(dashes);
    return {color: colourOf("verdict", verdict), dash: kinds[count % kinds.length], width: count < kinds.length ? 2.2 : 1.1};
  };
  for (const node of nodes) chart.line(node.name, node.t, node.peak ?? node.resident, style(node.verdict));
  data.bands.forEach((band, index) => {
    const middle = style(band.verdict), legendgroup = `band${index}`;
    const edge = {legendgroup, hoverinfo: "skip", hovertemplate: null, connectgaps: true};
    chart.line("", band.t, band.low, {width: 0}, edge);
    chart.line("", band.t, band.high, {width: 0}, {...edge, fill: "tonexty", fillcolor: `${middle.color}33`});
    chart.line(`${band.name} (median, range)`, band.t, band.median, middle, {legendgroup});
  });
  chart.deaths(data.nodes.flatMap((node) => node.death ?? []));
  chart.draw("overview");
}

function drawInside(node) {
  const top = highest(node.peak ?? node.resident, node.gpu ?? [], node.top.y);
  const chart = new TimeChart(top, data.seconds * (node.projection ? 1.3 : 1));
  for (const [kind, name] of Object.entries(layerNames)) {
    if (node.layers[kind]) chart.line(name, node.t, node.layers[kind], {width: 0}, {stackgroup: "resident", fillcolor: colourOf("kind", kind)});
  }
  chart.shortPeaks(node.t, node.resident, node.peak);
  chart.line("resident", node.t, node.resident, {color: ink, width: 1.5});
  if (node.gpu) chart.line("GPU", node.t, node.gpu, {color: "#00838f", dash: "dashdot"});
  const colour = colourOf("verdict", node.verdict);
  if (node.ceiling) chart.level(node.ceiling, colour);
  if (node.projection) {
    const {t, y} = node.projection;
    const atEdge = y[0] + (y[1] - y[0]) * Math.min(1, (chart.end - t[0]) / (t[1] - t[0] || 1));
    chart.top = Math.max(chart.top, Math.min(atEdge, FAR * top));
    chart.line("projection", t, y, {color: colour, dash: "dot"});
    if (t[2] > chart.end || y[2] > chart.top) chart.far.push("end of the projection");
  }
  if (node.onset !== undefined) chart.moment("onset", node.onset, grey, "right");
  node.alarms.forEach((seconds, index) => chart.moment(index ? "" : "alarm", seconds, colourOf("verdict", "leak"), "left"));
  chart.peak(node.top);
  chart.deaths(node.death ? [node.death] : []);
  chart.draw("inside");
}

function drawEvent({event, verdict}) {
  const span = [0, event.x.at(-1)], color = colourOf("verdict", verdict);
  const through = (name, slope, line) => ({name, x: span, y: span.map((x) => x * slope), mode: "lines", line});
  const traces = [
    {name: "measured", x: event.x, y: event.y, mode: "markers", marker: {color, size: 5}},
    through("fitted line", event.fit, {color, width: 1}),
  ];
  if (event.copy) traces.push(through("one parameter copy each", event.copy, {color: ink, dash: "dash"}));
  const top = Math.max(highest(event.y), span[1] * event.fit);
  const isFar = span[1] * event.copy > FAR * top;
  const layout = isFar ? {yaxis: {title: {text: "growth, MiB"}, range: [0, 1.14 * top]}} : {};
  draw("event", traces, `${label(event.name)}, since the onset`, "growth, MiB", layout);
}
