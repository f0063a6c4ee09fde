// The frame viewer: it holds the state, and every action on it.
// Only a step into another sequence reruns the page.
import { pixelsOf } from "./colour.js";
import { Controls } from "./controls.js";
import { fetchWhenReady, Images } from "./images.js";
import { listenToKeys } from "./keys.js";
import { currentGain, currentView, panesOf, shownCandidates, sides } from "./panes.js";
import { Player } from "./player.js";
import { listenToPointer } from "./pointer.js";
import { saveFigure, savePane } from "./saving.js";
import { clamp, nextScale, Stage } from "./stage.js";
import { askForSequence, DEFAULTS, LAYOUTS, readAddress, sequenceInAddress, TRUTH, writeAddress } from "./state.js";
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
    this.player = new Player(
      ({ index, phase }) => this.panes(index, phase).every((pane) => this.images.isSettled(pane)),
      ({ index, phase }) => this.showStep(index, phase),
    );
    this.controls = new Controls(root, this);
    this.stage = new Stage(this.controls.canvas);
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
    if (this.player.steps && "view" in changes) this.pause();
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
    return panesOf(this.data, this.state, index, phase, holding);
  }

  selectedPane() {
    const panes = this.panes();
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
    const panes = this.panes(index);
    this.prefetch(index, panes);
    controls.showChoices(data, state);
    controls.showNotice(this.notice());
    const below = controls.below.reduce((sum, node) => sum + node.offsetHeight + 6, 14);
    const scrolled = document.querySelector('[data-testid="stMain"]')?.scrollTop ?? 0;
    const height = innerHeight - controls.stage.getBoundingClientRect().top - scrolled - below;
    stage.arrange(controls.stage.clientWidth, Math.max(height, MIN_STAGE_HEIGHT), panes.length, data, state);

    const entries = panes.map((pane) => this.images.get(pane));
    const pointed = this.pointer && stage.locate(this.pointer);
    stage.draw(entries.map((entry) => entry.bitmap), pointed, this.magnifying);
    const [x, y] = pointed?.inside ? [pointed.point.x, pointed.point.y].map(Math.floor) : [];
    const values = x === undefined || this.player.steps ? [] : entries.map((entry) => this.valueAt(entry, x, y));
    controls.showPanes(stage, panes, entries, values);
    controls.readout.textContent = x === undefined ? `${data.width}×${data.height}` : `x ${x}, y ${y}`;
    const { frame, flags } = data.frames[index];
    controls.position.textContent = `Frame ${frame} · ${index + 1} of ${data.frames.length}${flags && ` · ${flags}`}`;
    controls.showSequence(data);
    this.strip.draw(data, shownCandidates(data, state), index);
    this.root.dataset.ready = !this.wanted && panes.every((pane) => this.images.isSettled(pane));
  }

  prefetch(index, panes) {
    const { data, state } = this;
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
    this.pause();
    if (this.wanted) this.ask(this.data.sequence, clamp(index, 0, this.data.frames.length - 1));
    this.change({ frame: this.data.frames[clamp(index, 0, this.data.frames.length - 1)].frame });
  }

  // Past either end of a sequence lies its neighbour.
  step(by) {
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
    if (this.player.steps) this.pause();
    else this.player.start(this.data, this.index, currentView(this.data, this.state).name === "picture");
    this.change({});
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
    else if (this.state.layout !== "grid" && sides(this.data, this.state)[0] !== id) this.change({ a: id });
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
    const { views } = this.data;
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
    const { frame, show } = this.state;
    this.magnifying = false;
    this.change({ ...DEFAULTS, frame, show });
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
    const isScored = (one) => Object.values(one.scores).some((scores) => scores[index] !== null);
    const idsOf = (candidates) => candidates.filter(isScored).map((one) => one.id);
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

  fileName(...parts) {
    return [this.data.name, `frame${this.data.frames[this.index].frame}`, ...parts];
  }

  savePane() {
    const pane = this.selectedPane();
    const { bitmap } = this.images.get(pane);
    const view = pane.url.match(/([\w-]+)\.png/)[1];
    if (bitmap) savePane(bitmap, this.fileName(pane.title, pane.caveat, view !== "picture" && view));
  }

  saveFigure() {
    const { data } = this;
    const panes = this.panes();
    const view = currentView(data, this.state);
    const scale = view.gain ? `, from 0 (black) to ${this.scaleTop()} (white)` : "";
    const caption = `${data.name}, frame ${data.frames[this.index].frame}. ${view.title}${scale}.`;
    const bitmaps = panes.map((pane) => this.images.get(pane).bitmap);
    saveFigure(panes, bitmaps, this.stage.crop, caption, this.fileName("figure"));
  }
}
