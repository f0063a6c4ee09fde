// The frame viewer: it holds the state, and every action on it.
// Only a step into another sequence reruns the page.
import { pixelsOf } from "./colour.js";
import { Controls } from "./controls.js";
import { EXACT, fetchWhenReady, Images } from "./images.js";
import { listenToKeys } from "./keys.js";
import { inside } from "./line.js";
import { Loop } from "./loop.js";
import { currentGain, currentView, offeredViews, panesOf, shownCandidates, sides, timeText } from "./panes.js";
import { Player, scoredSteps } from "./player.js";
import { listenToPointer } from "./pointer.js";
import { saveFigure, savePane, saveSlices } from "./saving.js";
import { Slices } from "./slices.js";
import { clamp, nextScale, Stage } from "./stage.js";
import { askForSequence, DEFAULTS, LAYOUTS, readAddress, sequenceInAddress, TRUTH, writeAddress } from "./state.js";
import { isScored, Stretch } from "./stretch.js";
import { Strip } from "./strip.js";

const MIN_STAGE_HEIGHT = 320;
const ADDRESS_DELAY_MS = 150; // browsers limit how often the address may change
const NEIGHBOURS = [1, -1, 2, -2, 3];
const PLAY_AHEAD = 6;

export class Viewer {
  constructor(root) {
    Object.assign(this, { root, state: readAddress(), phase: "truth", selected: 1, magnifying: false });
    this.path = location.pathname;
    this.images = new Images(() => this.renderSoon());
    this.player = new Player();
    this.stretch = new Stretch(() => this.renderSoon());
    this.loop = new Loop(this);
    this.controls = new Controls(root, this);
    this.stage = new Stage(this.controls.canvas);
    this.slices = new Slices(this, this.controls.sliceCanvas);
    this.strip = new Strip(this.controls.strip, (index) => this.goTo(index));

    this.lifetime = new AbortController();
    const { signal } = this.lifetime;
    listenToKeys(this, signal);
    listenToPointer(this, this.stage);
    addEventListener("resize", () => this.renderSoon(), { signal });
    addEventListener("popstate", (event) => event.fromViewer || this.followAddress(), { signal });
    this.observer = new ResizeObserver(() => this.renderSoon());
    this.observer.observe(root);
  }

  setData(data) {
    this.latest = data;
    // A quick hand can be several sequences ahead of the page's answers.
    if (this.wanted && this.wanted.sequence !== data.sequence) return;
    this.pause();
    if (this.data && !this.awaitsPage) this.forgetWhatIsGone(data);
    if (this.wanted) this.state.frame = data.frames[Math.min(this.wanted.index, data.frames.length - 1)].frame;
    this.wanted = null;
    this.awaitsPage = false;
    // The box that chose another sequence would go on taking the keys as typing.
    if (this.data && this.data.frames[0].id !== data.frames[0].id) document.activeElement?.blur();
    this.data = data;
    this.images.forgetErrors();
    this.stretch.forget();
    this.controls.setData(data);
    this.change({});
  }

  // The page's own controls have changed the data, so what no longer fits is no fault of a link.
  forgetWhatIsGone(data) {
    const { state } = this;
    const has = ({ candidates }, id) => candidates.some((one) => one.id === id);
    const isGone = (id) => has(this.data, id) && !has(data, id);
    if (data.sequence !== this.data.sequence) state.frame = null;
    state.show &&= state.show.filter((id) => !isGone(id));
    for (const side of ["a", "b"]) if (isGone(state[side])) state[side] = null;
  }

  // What the link asked for, and is not what the panes show.
  notice() {
    const { data, state } = this;
    if (this.awaitsPage || this.wanted) return "";
    const { frame } = data.frames[this.index];
    const isKnown = (id) => id === null || id === TRUTH || data.candidates.some((one) => one.id === id);
    const unknown = [...new Set([...(state.show ?? []), state.a, state.b])].filter((id) => !isKnown(id));
    const lines = unknown.map((id) => `This link names the candidate “${id}”, which is not among these results.`);
    if (state.frame !== null && state.frame !== frame) {
      lines.push(`Frame ${state.frame} of ${data.name} has not been scored. This is frame ${frame}, the nearest.`);
    }
    return lines.join(" ");
  }

  close() {
    this.player.stop();
    this.lifetime.abort();
    this.observer.disconnect();
    this.images.want([], []);
    this.loop.close();
    this.data = null;
  }

  followAddress() {
    clearTimeout(this.addressTimer);
    clearTimeout(this.askTimer);
    this.state = readAddress();
    this.wanted = null;
    this.awaitsPage = ![0, this.data?.sequence].includes(sequenceInAddress());
    this.render();
  }

  change(changes) {
    Object.assign(this.state, changes);
    this.message = "";
    if (this.player.steps && "view" in changes && !this.isLooping) this.pause();
    clearTimeout(this.addressTimer);
    this.addressTimer = setTimeout(() => {
      if (!this.data || this.wanted || this.awaitsPage || location.pathname !== this.path) return;
      const show = shownCandidates(this.data, this.state).map((one) => one.id);
      writeAddress({ ...this.state, show, frame: this.data.frames[this.index].frame }, this.data.pinned);
    }, ADDRESS_DELAY_MS);
    this.render();
  }

  // The scored frame that is nearest to the one asked for.
  get index() {
    const { frames } = this.data;
    const distance = (index) => Math.abs(frames[index].frame - (this.state.frame ?? 0));
    return frames.reduce((best, _, index) => (distance(index) < distance(best) ? index : best), 0);
  }

  panes(index = this.index, phase = this.phase, holding = this.holding) {
    const panes = panesOf(this.data, this.state, index, phase, holding);
    return this.isLooping ? panes.map((pane) => this.loop.pane(pane)) : panes;
  }

  get isLooping() {
    return this.state.mode === "loop";
  }

  // The loop or the slices, if one of them is shown.
  get motion() {
    return { loop: this.loop, slice: this.slices }[this.state.mode];
  }

  get legend() {
    return this.message || (this.motion ?? currentView(this.data, this.state)).legend;
  }

  selectedPane() {
    const panes = [...this.panes(), ...(this.state.mode === "slice" ? this.slices.panes() : [])];
    return panes[Math.min(this.selected, panes.length - 1)];
  }

  renderSoon() {
    this.pending ??= requestAnimationFrame(() => {
      this.pending = null;
      this.render();
    });
  }

  render() {
    const { data, state, controls, stage } = this;
    if (!data) return;
    const { index } = this;
    if (state.mode !== this.shownMode) {
      this.pause();
      this.loop.close();
      this.stretch.forget();
      this.shownMode = state.mode;
    }
    if (this.motion) this.stretch.follow(data, state, index);
    controls.showChoices(data, state);
    controls.showNotice(this.notice());
    const below = controls.below.reduce((sum, node) => sum + node.offsetHeight + 6, 14);
    const scrolled = document.querySelector('[data-testid="stMain"]')?.scrollTop ?? 0;
    const height = innerHeight - controls.stage.getBoundingClientRect().top - scrolled - below;
    stage.arrange(controls.pictures.clientWidth, Math.max(height, MIN_STAGE_HEIGHT), this.panes(index).length, data, state);
    if (this.isLooping) this.loop.follow();

    const panes = (this.shownPanes = this.panes(index));
    this.prefetch(index, panes);
    const { entries, pointed } = this.paint();
    if (state.mode === "slice") this.slices.draw();
    const [x, y] = pointed?.inside ? [pointed.point.x, pointed.point.y].map(Math.floor) : [];
    const values = x === undefined || this.player.steps ? [] : entries.map((entry) => this.valueAt(entry, x, y));
    controls.showPanes(stage, panes, entries, values);
    controls.readout.textContent = this.motion?.readout ?? (x === undefined ? `${data.width}×${data.height}` : `x ${x}, y ${y}`);
    const { frame, flags, t } = data.frames[index];
    const place = [`Frame ${frame}`, data.factor > 2 && timeText(data, null, t), `${index + 1} of ${data.frames.length}`, flags];
    if (!this.isLooping) controls.position.textContent = place.filter(Boolean).join(" · ");
    controls.play.textContent = this.player.steps ? "❚❚" : "▶";
    controls.showSequence(data);
    this.strip.draw(data, shownCandidates(data, state), index);
    this.root.dataset.ready = !this.wanted && (this.isLooping || this.areSettled(panes)) && (this.motion?.isSettled ?? true);
  }

  // Only the pictures, and the little that goes with them: a loop does this for every frame.
  paint() {
    const { stage, controls } = this;
    const entries = this.shownPanes.map((pane) => (this.isLooping ? this.loop.entry(pane) : this.images.get(pane)));
    const pointed = this.pointer && stage.locate(this.pointer);
    stage.draw(entries.map((entry) => entry.bitmap), pointed, this.magnifying);
    if (this.isLooping) {
      controls.position.textContent = this.loop.position;
      controls.showLegend();
    }
    return { entries, pointed };
  }

  areSettled(panes) {
    return panes.every((pane) => this.images.isSettled(pane));
  }

  prefetch(index, panes) {
    const { data, state } = this;
    if (this.motion) return this.images.want(this.isLooping ? [] : [...panes, ...this.slices.panes()], []);
    const room = Math.max(this.images.capacity(data.width, data.height) - panes.length, 0);
    if (this.player.steps) {
      const coming = this.player.upcoming(PLAY_AHEAD).flatMap((step) => this.panes(step.index, step.phase));
      return this.images.want([...panes, ...coming.slice(0, Math.max(room, panes.length))], []);
    }
    const near = NEIGHBOURS.map((step) => index + step).filter((at) => at in data.frames);
    const flips = shownCandidates(data, state).flatMap(({ id }) =>
      state.layout === "flip" ? panesOf(data, { ...state, a: id }, index) : [],
    );
    const soon = [...this.panes(index, "truth", true), ...flips, ...near.flatMap((at) => this.panes(at))];
    this.images.want(panes, soon.slice(0, room));
  }

  valueAt({ raw, gain }, x, y) {
    if (!raw) return undefined;
    const [red, green, blue] = pixelsOf(raw, x, y, 1, 1).data;
    if (!gain) return `R ${red}   G ${green}   B ${blue}`;
    const { full, unit } = currentView(this.data, this.state);
    return `${+((red / 255) * full).toFixed(3)} ${unit}`;
  }

  scaleTop() {
    const { full, unit } = currentView(this.data, this.state);
    return `${+(full / currentGain(this.data, this.state)).toPrecision(3)} ${unit}`;
  }

  goTo(index) {
    if (!this.isLooping) this.pause();
    if (this.wanted) this.ask(this.data.sequence, clamp(index, 0, this.data.frames.length - 1));
    this.change({ frame: this.data.frames[clamp(index, 0, this.data.frames.length - 1)].frame });
  }

  // Past either end of a sequence lies its neighbour.
  step(by) {
    if (this.isLooping) {
      this.loop.step(by);
      return this.render();
    }
    const { sequences, lengths } = this.data;
    const { sequence, index } = this.wanted ?? { sequence: this.data.sequence, index: this.index };
    const at = sequences.indexOf(sequence);
    if (index + by >= 0 && index + by < lengths[at]) {
      if (this.wanted) this.wanted.index += by;
      else this.goTo(index + by);
    } else if (at + by in sequences) {
      this.ask(sequences[at + by], by > 0 ? 0 : lengths[at + by] - 1);
    }
  }

  stepSequence(by) {
    const { sequences } = this.data;
    const next = sequences[sequences.indexOf(this.wanted?.sequence ?? this.data.sequence) + by];
    if (next !== undefined) this.ask(next, 0);
  }

  ask(sequence, index) {
    const { data } = this;
    this.pause();
    this.wanted = { sequence, index };
    const show = shownCandidates(data, this.state).map((one) => one.id);
    this.state.show = show; // or the page would choose anew for each sequence
    clearTimeout(this.askTimer);
    const delay = Math.max(this.askedAt + ADDRESS_DELAY_MS - performance.now(), 0) || 0;
    this.askTimer = setTimeout(() => {
      if (!this.data || location.pathname !== this.path) return;
      this.askedAt = performance.now();
      askForSequence(this.state, { ...data.pinned, sequence: [sequence] });
      // The page does not send again what the viewer already has.
      if (sequence === this.latest.sequence) this.setData(this.latest);
    }, delay);
    this.render();
  }

  showStep(index, phase) {
    this.phase = phase;
    this.state.frame = this.data.frames[index].frame;
    this.render();
  }

  pause() {
    this.player.stop();
    this.phase = "truth";
  }

  togglePlay() {
    if (this.isLooping) this.loop[this.player.steps ? "pause" : "play"]();
    else if (this.player.steps) this.pause();
    else if (!this.motion) this.playScored();
    this.change({});
  }

  playScored() {
    const { data, index } = this;
    const withInputs = currentView(data, this.state).name === "picture";
    const steps = scoredSteps(data, withInputs);
    this.player.start(
      steps,
      steps.findIndex((step) => step.index === index && step.phase === "truth"),
      withInputs ? data.fps : (data.fps * (data.factor - 1)) / data.factor,
      (step) => this.areSettled(this.panes(step.index, step.phase)),
      (step) => this.showStep(step.index, step.phase),
    );
  }

  toggleMode(mode) {
    this.change({ mode: this.state.mode === mode ? DEFAULTS.mode : mode });
  }

  hold(holding) {
    if (Boolean(this.holding) === holding) return;
    this.holding = holding;
    this.render();
  }

  choose(position) {
    const one = shownCandidates(this.data, this.state)[position];
    if (one) this.change({ a: one.id, layout: this.state.layout === "grid" ? "flip" : this.state.layout });
  }

  toggleCandidate(id) {
    const shown = shownCandidates(this.data, this.state).map((one) => one.id);
    if (!shown.includes(id)) this.change({ show: [...shown, id], a: id });
    else if (this.state.layout !== "grid" && this.state.mode !== "slice" && sides(this.data, this.state)[0] !== id) this.change({ a: id });
    else if (shown.length > 1) this.change({ show: shown.filter((other) => other !== id), a: null });
  }

  swap() {
    const [b, a] = sides(this.data, this.state);
    this.change({ a, b });
  }

  nextLayout() {
    const names = Object.keys(LAYOUTS);
    this.change({ layout: names[(names.indexOf(this.state.layout) + 1) % names.length] });
  }

  nextView(by) {
    const views = offeredViews(this.data, this.state);
    const at = views.indexOf(currentView(this.data, this.state));
    this.change({ view: views.at((at + by) % views.length).name, gain: null });
  }

  toggleError() {
    this.change({ view: this.state.view === "error" ? "picture" : "error" });
  }

  amplify(factor) {
    const gain = currentGain(this.data, this.state);
    if (gain) this.change({ gain: clamp(gain * factor, 1, 128) });
  }

  // About the point under the cursor, if there is one.
  zoom(direction, pointed) {
    const { stage } = this;
    const scale = nextScale(stage.scale, direction);
    if (scale <= stage.fit && direction < 0) return this.fit();
    const anchor = pointed?.point ?? stage.centre;
    const centre = (axis) => anchor[axis] + ((stage.centre[axis] - anchor[axis]) * stage.scale) / scale;
    this.change({ zoom: scale / stage.ratio, x: centre("x"), y: centre("y") });
  }

  fit() {
    this.change({ zoom: null, x: null, y: null });
  }

  actualSize() {
    this.change({ zoom: 1 / this.stage.ratio, ...this.stage.centre });
  }

  reset() {
    const { frame, show, mode } = this.state;
    this.magnifying = false;
    this.change({ ...DEFAULTS, frame, show, mode });
  }

  toggleMagnifier() {
    this.magnifying = !this.magnifying;
    this.render();
  }

  toggleHelp(open = this.controls.help.hidden) {
    this.controls.help.hidden = !open;
  }

  async findWorst(spread) {
    const { data, index } = this;
    const idsOf = (candidates) => candidates.filter((one) => isScored(one, index)).map((one) => one.id);
    const panes = this.panes(index, "truth", false);
    const onScreen = idsOf(data.candidates.filter((one) => panes.some((pane) => pane.id === one.id)));
    const ids = onScreen.length > Number(spread) ? onScreen : idsOf(shownCandidates(data, this.state));
    const query = new URLSearchParams(ids.map((id) => ["subject", id]));
    if (spread && ids.length > 1) query.set("spread", "");
    const isCurrent = () => this.data === data && this.index === index;
    try {
      const url = `api/worst/${data.frames[index].id}?${query}`;
      const reply = await fetchWhenReady(() => url, isCurrent, () => this.tell("Looking for the region…"));
      if (!reply || !isCurrent()) return;
      const { x, y, side } = await reply.json();
      if (this.state.mode === "slice") return this.change({ line: inside([x - side, y, x + side, y], data) });
      const { w, h } = this.stage.rectangles[0];
      this.change({ x, y, zoom: Math.max(Math.round(Math.min(w, h) / side / 1.5), 2) / this.stage.ratio });
    } catch (error) {
      this.tell(error.message);
    }
  }

  tell(message) {
    this.message = message;
    this.render();
  }

  // The number of the frame on screen.
  get number() {
    return (this.isLooping ? this.loop.number : null) ?? this.data.frames[this.index].frame;
  }

  fileName(...parts) {
    return [this.data.name, `frame${this.number}`, ...parts];
  }

  // A loop may hold only a part of each frame, so there the frame is fetched again.
  async wholePicture(pane) {
    if (!this.isLooping) return this.images.get(pane).bitmap;
    if (!this.loop.entry(pane).bitmap) return null;
    const reply = await fetchWhenReady(() => pane.url, () => true, () => {});
    return createImageBitmap(await reply.blob(), EXACT);
  }

  async savePane() {
    const pane = this.selectedPane();
    const view = this.isLooping ? "picture" : pane.url.match(/([\w-]+)\.png/)[1];
    const name = this.fileName(pane.title, pane.caveat, pane.total && "slice", view !== "picture" && view);
    const bitmap = await this.wholePicture(pane);
    if (bitmap) savePane(bitmap, name);
  }

  async saveFigure() {
    const { data, slices } = this;
    if (this.isLooping) this.step(0); // the labels say which frames are made only while it stands still
    const [panes, { crop }] = [this.panes(), this.stage];
    const view = currentView(data, this.state);
    const scale = view.gain ? `, from 0 (black) to ${this.scaleTop()} (white)` : "";
    const caption = `${data.name}, frame ${this.number}. ${view.title}${scale}.`;
    const name = this.fileName(this.state.mode === "slice" ? "slices" : "figure");
    const bitmaps = await Promise.all(panes.map((pane) => this.wholePicture(pane)));
    if (this.state.mode !== "slice") return saveFigure(panes, bitmaps, crop, caption, name);
    if (!bitmaps[0] || !this.stretch.value || !slices.isSettled) return this.tell("The slices are not ready yet.");
    const [x0, y0, x1, y1] = slices.line;
    const where = `Slices through time, from A (${x0}, ${y0}) to B (${x1}, ${y1}).`;
    saveSlices(bitmaps[0], slices.line, slices.shown, this.stretch.value, slices.samples, `${caption} ${where}`, name);
  }
}
