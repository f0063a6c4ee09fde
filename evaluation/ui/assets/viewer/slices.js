// The slice through time: the line on the picture, and what each candidate shows along it.
import { dragged, drawLine, lengthOf, lineOf, moved, reshaped } from "./line.js";
import { currentGain, shownCandidates } from "./panes.js";
import { arrangePlots, drawPlots } from "./plots.js";
import { BACKGROUND, fitCanvas } from "./stage.js";
import { countOf, timeOf } from "./stretch.js";

const SETTLE_MS = 200; // each new line has the server read every frame again
const REACH = 10;
const NUDGE = 8;
const LOOKS = { ink: "#e8ebf0", quiet: "#aab2bf", caveat: "#e3b04b" };
const HINT =
  "Drag a line along the direction in which something moves, or use the arrow keys. Each row is that line in one frame: " +
  "smooth motion is a slant, judder is a staircase, and flicker is stripes. Press ? for more keys.";

export class Slices {
  constructor(viewer, canvas) {
    Object.assign(this, { viewer, canvas, last: new Map(), plots: [], shown: [] });
    const at = (event) => this.locate(event.offsetX * devicePixelRatio, event.offsetY * devicePixelRatio);
    const point = (pointed) => {
      this.pointed = pointed;
      viewer.renderSoon();
    };
    canvas.onpointermove = (event) => point(at(event));
    canvas.onpointerleave = () => point(null);
    canvas.onpointerdown = (event) => {
      viewer.selected = (at(event)?.index ?? viewer.selected - 1) + 1; // the picture is pane 0
      viewer.render();
    };
  }

  get line() {
    return lineOf(this.viewer.data, this.viewer.state);
  }

  get samples() {
    return Math.round(lengthOf(this.held ?? this.line)) + 1;
  }

  get isSettled() {
    const { stretch, images } = this.viewer;
    return Boolean(stretch.error || (stretch.value && !this.held && this.panes().every((pane) => images.isSettled(pane))));
  }

  get legend() {
    return [this.viewer.stretch.value?.note, HINT].filter(Boolean).join(" ");
  }

  get readout() {
    const { pointed } = this;
    const stretch = this.viewer.stretch.value;
    if (!pointed || !stretch) return null;
    const number = stretch.first + Math.floor(pointed.down * countOf(stretch));
    return `Frame ${number}, ${pointed.index && timeOf(stretch, number) ? "made" : "real"}`;
  }

  panes() {
    const { data, state, stretch } = this.viewer;
    if (!stretch.value) return [];
    const { triplet, first, last } = stretch.value;
    const query = `first=${first}&last=${last}&line=${(this.held ?? this.line).join("-")}`;
    const gain = currentGain(data, state);
    const address = (subject, view) => `api/slice/${triplet}/${subject}/${view}.png?${query}`;
    const total = countOf(stretch.value);
    const made = shownCandidates(data, state).map(({ id, label, caveat }) => {
      return { id, title: label, caveat, url: address(id, gain ? "error" : "picture"), gain, total };
    });
    return [{ title: "Truth", url: address("truth", "picture"), total }, ...made];
  }

  // While the line is being changed, the slices stay those of the line that it was.
  setLine(line) {
    if (!line) return;
    this.held ??= this.line;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.held = null;
      this.viewer.render();
    }, SETTLE_MS);
    this.viewer.change({ line });
  }

  // Returns what follows the pointer, for a drag that starts at this point of the stage.
  grab(from) {
    const { stage, data } = this.viewer;
    const lineAt = dragged(this.line, stage.pointIn(0, from), (REACH * stage.ratio) / stage.scale, data);
    return (to) => this.setLine(lineAt(stage.pointIn(0, to)));
  }

  nudge(dx, dy, byOnePixel) {
    const { stage, data } = this.viewer;
    const step = byOnePixel ? 1 : Math.ceil((NUDGE * stage.ratio) / stage.scale);
    this.setLine(moved(this.line, dx * step, dy * step, data));
  }

  reshape(turns, stretch) {
    this.setLine(reshaped(this.line, turns, stretch, this.viewer.data));
  }

  locate(x, y) {
    const index = this.plots.findIndex((r) => x >= r.x && x < r.x + r.w && y >= r.y && y < r.y + r.h);
    return index < 0 ? null : { index, down: (y - this.plots[index].y) / this.plots[index].h };
  }

  draw() {
    const { canvas, viewer } = this;
    const { stage, images } = viewer;
    const [r] = stage.rectangles;
    stage.clipped(r.x, r.y, r.w, r.h, () => {
      drawLine(stage.context, this.line, r.x + stage.origin.x, r.y + stage.origin.y, stage.scale, stage.ratio);
    });
    const unit = fitCanvas(canvas, canvas.parentElement.clientWidth, stage.canvas.height / stage.ratio);
    Object.assign(canvas.style, { width: `${canvas.width / unit}px`, height: `${canvas.height / unit}px` });
    const context = canvas.getContext("2d", { alpha: false });
    const area = { x: 0, y: 0, w: canvas.width, h: canvas.height };
    context.fillStyle = BACKGROUND;
    context.fillRect(0, 0, area.w, area.h);

    const stretch = viewer.stretch.value;
    this.shown = this.panes().map((pane) => {
      const entry = images.get(pane);
      if (entry.bitmap || entry.error) this.last.set(pane.id, entry.bitmap);
      return { pane, entry, bitmap: this.last.get(pane.id), isStale: Boolean(this.held) || !entry.bitmap };
    });
    this.plots = stretch ? arrangePlots(area, this.shown.length, this.samples, countOf(stretch), unit) : [];
    if (stretch) drawPlots(context, area, this.plots, this.shown, stretch, this.samples, { ...LOOKS, unit });
    const statuses = this.shown.map(({ pane, entry }, index) => {
      const progress = !entry.bitmap && entry.waiting && { done: entry.waiting.done, total: pane.total, isStarted: entry.waiting.seconds !== null };
      return [{ error: entry.error, progress }, this.plots[index]];
    });
    viewer.controls.showSliceStatuses(stretch ? statuses : [[{ error: viewer.stretch.error }, area]], unit);
  }
}
