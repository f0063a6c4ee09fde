// The buttons, labels and read-outs around the canvas. Text goes in as text, never as markup.
import { colourBar } from "./colour.js";
import { KEYS } from "./keys.js";
import { currentGain, currentView, offeredViews, shownCandidates, sides } from "./panes.js";
import { LAYOUTS, LENGTHS, MODES, TRUTH } from "./state.js";

const SPEEDS = [1, 0.5, 0.25, 0.1];
const MODE_TIPS = {
  frame: "One scored frame at a time",
  loop: "Consecutive frames, played at the true rate (P)",
  slice: "One line of the picture against time, which shows judder and flicker as a still (X)",
};

function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function button(text, title, action) {
  return Object.assign(element("button", "", text), { title, onclick: action });
}

function menu(name, action) {
  const node = element("select");
  node.ariaLabel = node.title = name;
  node.onchange = () => {
    action(node.value);
    node.blur(); // or the arrow keys would go on changing it
  };
  return node;
}

function swatch(colour) {
  const node = element("span", colour ? "swatch" : "");
  node.style.background = colour ?? "";
  return node;
}

function place(node, { x, y, w, h }, ratio) {
  const [left, top, width, height] = [x, y, w, h].map((length) => `${length / ratio}px`);
  Object.assign(node.style, { left, top, width, height });
  return node;
}

export class Controls {
  constructor(root, viewer) {
    const change = (name, parse = String) => (value) => viewer.change({ [name]: parse(value) });
    this.viewer = viewer;
    this.layouts = Object.entries(LAYOUTS).map(([layout, title]) =>
      Object.assign(button(title, "Layout (L)", () => viewer.change({ layout })), { value: layout }),
    );
    this.modes = Object.entries(MODES).map(([mode, title]) =>
      Object.assign(button(title, MODE_TIPS[mode], () => viewer.change({ mode })), { value: mode }),
    );
    this.length = menu("Length", change("length", Number));
    this.length.append(...LENGTHS.map((count) => new Option(`Up to ${count} frames`, count)));
    this.view = menu("View", (view) => viewer.change({ view, gain: null }));
    this.a = menu("First side", change("a", Number));
    this.b = menu("Second side", change("b", Number));
    this.swap = button("⇄", "Swap (S)", () => viewer.swap());
    this.sides = element("span", "group", this.a, this.swap, this.b);
    this.zoom = button("", "One image pixel per screen pixel (O)", () => viewer.actualSize());
    this.fit = button("Fit", "Fit (F)", () => viewer.fit());
    this.magnifier = button("Magnifier", "Magnifier (Z)", () => viewer.toggleMagnifier());
    this.save = button("Save pane", "", () => viewer.savePane());
    const tools = element(
      "div",
      "bar",
      element("span", "group", ...this.layouts),
      element("span", "group", this.view),
      this.sides,
      element("span", "gap"),
      element("span", "group", this.fit, this.zoom, this.magnifier),
      element(
        "span",
        "group",
        button("Worst region", "Go to where the errors are largest (W)", () => viewer.findWorst(false)),
        button("Most different", "Go to where they differ most (Shift+W)", () => viewer.findWorst(true)),
      ),
      element("span", "group", this.save, button("Save figure", "All panes, as cropped", () => viewer.saveFigure())),
      button("?", "Keys (?)", () => viewer.toggleHelp()),
    );

    this.chips = element("div", "bar chips");
    this.canvas = element("canvas", "picture");
    this.overlay = element("div");
    const keys = KEYS.flatMap(([shown, meaning]) => [
      element("dt", "", element("kbd", "", shown)),
      element("dd", "", meaning),
    ]);
    this.help = Object.assign(element("div", "help", element("dl", "", ...keys)), { hidden: true });
    this.help.onclick = () => viewer.toggleHelp(false);
    this.pictures = element("div", "pictures", this.canvas, this.overlay);
    this.sliceCanvas = Object.assign(element("canvas"), { role: "img", ariaLabel: "Slices through time" });
    this.sliceOverlay = element("div");
    this.slices = element("div", "slices", this.sliceCanvas, this.sliceOverlay);
    this.stage = element("div", "stage", this.pictures, this.slices, this.help);

    this.play = button("", "Play or pause (Space)", () => viewer.togglePlay());
    this.speed = menu("Speed", (value) => viewer.player.setSpeed(Number(value)));
    this.speed.append(...SPEEDS.map((value) => new Option(`${value}×`, value)));
    this.position = element("span", "position");
    this.strip = element("canvas", "strip");
    const steps = [button("‹", "Previous (←)", () => viewer.step(-1)), button("›", "Next (→)", () => viewer.step(1))];
    this.earlier = button("«", "Previous sequence (Page Up)", () => viewer.stepSequence(-1));
    this.later = button("»", "Next sequence (Page Down)", () => viewer.stepSequence(1));
    this.sequence = element("small", "sequence");
    const where = element("span", "where", this.position, this.sequence);
    const moves = [this.earlier, steps[0], this.play, steps[1], this.later];
    const transport = element("div", "bar transport", element("span", "group", ...this.modes, this.length), ...moves, this.speed, where, this.strip);

    this.legend = element("span", "legend");
    this.top = element("span");
    this.gain = element(
      "span",
      "colour-bar",
      "0",
      colourBar(),
      this.top,
      button("−", "Less gain (Shift+E)", () => viewer.amplify(0.5)),
      button("+", "More gain (E)", () => viewer.amplify(2)),
    );
    this.readout = element("span", "readout");
    const foot = element("div", "bar foot", this.gain, this.legend, this.readout);
    this.below = [transport, foot];
    this.notice = element("p", "notice");
    root.replaceChildren(element("div", "viewer", this.notice, tools, this.chips, this.stage, transport, foot));
  }

  setData(data) {
    this.view.replaceChildren(...data.views.map((view) => new Option(view.title, view.name)));
    for (const side of [this.a, this.b]) {
      side.replaceChildren(new Option("Truth", TRUTH), ...data.candidates.map((one) => new Option(one.label, one.id)));
    }
    const groups = [];
    data.candidates.forEach((one, index) => {
      const title = [one.label, one.caveat].filter(Boolean).join(", ");
      const chip = button("", title, () => this.viewer.toggleCandidate(one.id));
      // A method's other precisions follow it without its name, so that a dozen fit in one row.
      const follows = data.candidates[index - 1]?.method === one.method;
      chip.append(...(follows ? [one.label.slice(one.method.length)] : [swatch(one.colour), one.label]));
      chip.append(element("kbd"));
      if (!follows) groups.push(element("span"));
      groups.at(-1).append(Object.assign(chip, { value: one.id, ariaLabel: one.label }));
    });
    this.chips.replaceChildren(...groups);
  }

  // Before the stage is measured, because these can wrap and so move it.
  showChoices(data, state) {
    const view = currentView(data, state);
    const shown = shownCandidates(data, state).map((one) => one.id);
    const isSlice = state.mode === "slice";
    for (const node of this.modes) node.ariaPressed = node.value === state.mode;
    for (const node of this.layouts) Object.assign(node, { ariaPressed: node.value === state.layout, hidden: isSlice });
    const offered = offeredViews(data, state).map(({ name }) => name);
    for (const option of this.view.options) option.hidden = option.disabled = !offered.includes(option.value);
    this.view.hidden = offered.length === 1;
    Object.assign(this.length, { value: state.length, hidden: state.mode === "frame" });
    this.slices.hidden = !isSlice;
    this.play.hidden = this.speed.hidden = isSlice;
    for (const chip of this.chips.querySelectorAll("button")) {
      const digit = shown.indexOf(Number(chip.value)) + 1;
      chip.ariaPressed = digit > 0;
      chip.lastChild.textContent = digit > 0 && digit < 10 ? digit : "";
    }
    this.view.value = view.name;
    [this.a.value, this.b.value] = sides(data, state);
    // Candidates may have had different inputs, and the first side then chooses whose are shown.
    const isInputs = (this.swap.hidden = this.b.hidden = view.name === "inputs");
    const hasSides = !isSlice && (state.layout === "wipe" || view.name === "difference");
    this.sides.hidden = isInputs ? !data.candidates.some((one) => one.inputs) : !hasSides;
    this.fit.ariaPressed = state.zoom === null;
    this.magnifier.ariaPressed = this.viewer.magnifying;
    this.gain.hidden = !view.gain;
    this.top.textContent = view.gain ? this.viewer.scaleTop() : "";
    this.showLegend();
    this.gain.title = `Gain ${currentGain(data, state)}`;
  }

  showLegend() {
    const { legend } = this.viewer;
    if (this.legend.textContent !== legend) this.legend.textContent = legend;
  }

  // Each is an entry, and the rectangle that it is about.
  showSliceStatuses(statuses, ratio) {
    const nodes = statuses.flatMap(([entry, rectangle]) => {
      const status = statusOf(entry);
      return status ? [place(element("div", "status", status), rectangle, ratio)] : [];
    });
    this.sliceOverlay.replaceChildren(...nodes);
  }

  showNotice(text) {
    Object.assign(this.notice, { textContent: text, hidden: !text });
  }

  showSequence({ sequence, sequences }) {
    const [at, count] = [sequences.indexOf(sequence), sequences.length];
    this.sequence.textContent = `Sequence ${(at + 1).toLocaleString("en")} of ${count.toLocaleString("en")}`;
    this.earlier.disabled = at === 0;
    this.later.disabled = at === count - 1;
    for (const node of [this.earlier, this.later, this.sequence]) node.hidden = count === 1;
  }

  showPanes(stage, panes, entries, values) {
    const nodes = panes.flatMap((pane, index) => {
      const r = stage.rectangles[index];
      const half = stage.isWipe ? { x: (index * r.w) / 2, w: r.w / 2 } : {};
      const inset = stage.isWipe ? 0 : Math.max(Math.min(stage.origin.x, r.w - 300 * stage.ratio), 0);
      const name = element("div", "", swatch(pane.colour), element("b", "", pane.title), element("i", "", pane.caveat ?? ""));
      const label = element("div", "label", name, element("div", "scores", values[index] ?? pane.scores));
      label.classList.toggle("right", stage.isWipe && index === 1);
      place(label, { x: r.x + inset, y: r.y + Math.max(stage.origin.y, 0) - stage.label, w: r.w - inset, h: stage.label, ...half }, stage.ratio);
      const status = statusOf(entries[index]);
      return status ? [label, place(element("div", "status", status), { ...r, ...half }, stage.ratio)] : [label];
    });
    this.overlay.replaceChildren(...nodes);
    this.zoom.textContent = `${Math.round(stage.scale * 100)}%`;
    this.save.title = `Save ${this.viewer.selectedPane().title} whole, as a PNG. Click a pane to choose it.`;
  }
}

function statusOf({ error, bitmap, waiting, progress }) {
  if (error) return element("div", "", error);
  if (progress) {
    const { done, total, isStarted } = progress;
    const text = isStarted ? `Getting frames: ${done} of ${total}` : "Waiting for its turn";
    return element("div", "", text, Object.assign(element("progress"), { max: total, value: done }));
  }
  if (bitmap || !waiting) return null;
  const text = waiting.seconds === null ? "Waiting for its turn" : `Making this picture: ${waiting.seconds.toFixed(0)} s`;
  return element("div", "", text, element("progress"));
}
