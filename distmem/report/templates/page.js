// Plotly reads a few tags, and templates such as %{x}, in its labels.
const label = (text) => text.replace(/[&<>%]/g, (char) => `&#${char.charCodeAt(0)};`);
const unlabel = (text) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));
const byId = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
function element(tag, attributes, ...children) {
  const isDrawing = ["svg", "line", "rect", "text"].includes(tag);
  const made = isDrawing ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const dashes = {solid: "", dash: "7 3", dot: "2 3", dashdot: "8 3 2 3"};
const symbols = {x: "✖", diamond: "◆", "triangle-down": "▼"};

function swatch(trace) {
  const {color, dash = "solid"} = trace.line ?? {};
  const shape = trace.fillcolor ? element("rect", {y: 1, width: 24, height: 12, fill: trace.fillcolor})
    : trace.mode === "markers" ? element("text", {x: 6, y: 12, fill: trace.marker?.color}, symbols[trace.marker?.symbol] ?? "●")
    : element("line", {x2: 24, y1: 7, y2: 7, stroke: color, "stroke-width": 2.5, "stroke-dasharray": dashes[dash] ?? ""});
  return element("svg", {width: 24, height: 14, "aria-hidden": true}, shape);
}

// Plotly's own legend takes its room from the plot. This one wraps underneath.
function legend(plot, traces) {
  const entry = (trace) => {
    const button = element("button", {"aria-pressed": true}, swatch(trace), element("span", {class: "legendtext"}, unlabel(trace.name)));
    const together = traces.flatMap((other, index) =>
      other === trace || (trace.legendgroup && other.legendgroup === trace.legendgroup) ? [index] : []);
    button.onclick = () => {
      const visible = button.getAttribute("aria-pressed") === "false";
      button.setAttribute("aria-pressed", visible);
      Plotly.restyle(plot, {visible}, together);
    };
    return button;
  };
  return element("div", {class: "legend"}, ...traces.filter((trace) => trace.name && trace.showlegend !== false).map(entry));
}

// Each drawing is a new plot, since Plotly resets a plot to the first axes that it ever had.
function draw(id, traces, x, y, layout = {}) {
  byId(id).querySelectorAll(".plot").forEach((old) => Plotly.purge(old));
  const height = layout.height ?? 330;
  const plot = element("div", {class: "plot", style: `height: ${height}px`});
  byId(id).replaceChildren(plot, legend(plot, traces));
  Plotly.newPlot(plot, traces, {
    margin: {t: 44, r: 10, b: 44, l: 56}, hoverlabel: {namelength: -1}, showlegend: false,
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger has to scroll.
    xaxis: {title: {text: x}}, yaxis: {title: {text: y}, rangemode: "tozero"}, ...layout, height,
  }, {
    responsive: true, displaylogo: false, showSendToCloud: false, showTips: false, doubleClick: "reset",
    modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d"],
  });
  return plot;
}
