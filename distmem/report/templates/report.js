const heading = (text) => element("h3", {}, text);
const quiet = (text) => element("p", {class: "quiet"}, text);
const cell = (...children) => element("td", {}, ...children);
const number = (text, tag = "td") => element(tag, {class: "number"}, text);
const small = (text) => element("small", {}, text);
const hasHistory = (view) => view.t.length > 1;

function figures(rows) {
  return element("dl", {class: "figures"}, ...rows.map(([name, value, note]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, element("b", {}, value), small(note)))));
}

function partsTable(title, parts) {
  if (!parts.length) return [];
  const largest = highest(parts.map((part) => part[3])) || 1;
  const row = ([name, kind, size, share, note]) => element("tr", {"data-kind": kind},
    cell(name, small([name === kind ? "" : kind, note].filter(Boolean).join(", "))),
    number(size),
    number(share && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`),
    cell(element("div", {class: "bar"}, element("div", {style: `width: ${100 * share / largest}%`}))));
  const head = element("tr", {}, element("th", {}, "part"), number("size", "th"), number("share", "th"), element("th", {}));
  return [heading(title), element("table", {class: "bars"}, head, ...parts.map(row))];
}

function stack([title, caption, frames]) {
  const list = element("ol", {class: "stack", "aria-label": "stack, innermost call first"}, ...frames.map((frame) => element("li", {}, frame)));
  return [heading(title), element("p", {}, caption), ...(frames.length ? [list, small("The innermost call is first.")] : [])];
}

function childrenTable(children) {
  if (!children.length) return [];
  const row = ([name, verdict, peak]) => element("tr", {},
    cell(name), cell(verdict && element("span", {class: "verdict", "data-verdict": verdict}, verdict)), number(peak));
  return [heading("Its child processes, by peak"), element("table", {}, ...children.map(row))];
}

function fill(id, children) {
  byId(id).replaceChildren(...children);
  byId(id).hidden = !children.length;
}

function showNode(node) {
  const [headline, ...details] = node.lines;
  const badge = element("span", {class: "verdict", "data-verdict": node.verdict}, node.verdict);
  fill("about", [element("p", {}, badge, " ", headline), ...details.map(quiet), figures(node.figures)]);
  fill("parts", [...partsTable("What it is made of", node.parts), ...partsTable("On the accelerator", node.deviceParts)]);
  fill("stacks", [...node.stacks.flatMap(stack), ...childrenTable(node.children)]);
  byId("inside").hidden = !hasHistory(node);
  byId("event").hidden = !node.event;
  if (hasHistory(node)) drawInside(node);
  if (node.event) drawEvent(node);
}

// The address holds the choice, so that Back, Forward and a reload all agree with the picker.
let shown;
function followAddress() {
  const asked = Number(location.hash.match(/^#node-(\d+)$/)?.[1]);
  const place = data.nodes[asked] ? asked : history.state?.node ?? (location.hash ? shown : 0) ?? 0;
  history.replaceState({node: place}, "");
  byId("choice").value = place;
  if (place !== shown) showNode(data.nodes[shown = place]);
}

const showJob = () => drawJob(data.jobs[byId("host")?.value ?? 0]);
byId("job-section").hidden = !hasHistory(data.jobs[0]);
if (hasHistory(data.jobs[0])) showJob();
byId("host")?.addEventListener("change", showJob);

if (data.nodes.length) {
  byId("overview-section").hidden = data.nodes.length < 2 || !data.nodes.some(hasHistory);
  if (!byId("overview-section").hidden) drawOverview();
  byId("choice").onchange = ({target}) => { location.hash = `node-${target.value}`; };
  document.addEventListener("click", ({target}) => {
    if (target.closest('a[href^="#node-"]')) setTimeout(() => byId("node").scrollIntoView());
  });
  addEventListener("hashchange", followAddress);
  addEventListener("pageshow", followAddress);
  followAddress();
  if (location.hash.startsWith("#node-")) byId("node").scrollIntoView();
}
