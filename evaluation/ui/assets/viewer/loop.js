// The loop: consecutive frames, scored or not, at the footage's own rate.
import { frameAddress, timeText } from "./panes.js";
import { Reel } from "./reel.js";
import { countOf, timeOf } from "./stretch.js";

const KEEPS_UP = 0.97;
const EVEN_ENOUGH = 0.03;
const rounded = (rate) => +rate.toFixed(2);

export class Loop {
  constructor(viewer) {
    this.viewer = viewer;
    this.reel = new Reel(() => viewer.renderSoon());
  }

  get stretch() {
    return this.viewer.stretch.value;
  }

  get isSettled() {
    return Boolean(this.viewer.stretch.error || (this.stretch && this.reel.isLoaded));
  }

  // After the stage has been arranged, since what is kept of each frame depends on the zoom.
  follow() {
    const { stretch, viewer } = this;
    if (!stretch) return;
    this.reel.want(stretch, viewer.stretch.subjects, viewer.stage, (subject, number) => this.address(subject, number));
    if (this.started === stretch) return;
    this.started = stretch;
    this.number = viewer.data.frames[viewer.index].frame;
    if (!this.isPaused) this.play();
  }

  close() {
    this.reel.clear();
    this.started = this.isPaused = null;
  }

  address(subject, number) {
    return `${frameAddress(this.stretch.triplet, subject, number)}?until=${this.stretch.last}`;
  }

  play() {
    const { stretch, viewer } = this;
    this.isPaused = false;
    if (!stretch) return;
    const steps = Array.from({ length: countOf(stretch) }, (_, position) => stretch.first + position);
    const isReady = () => this.stretch === stretch && this.reel.isLoaded && !this.reel.hasFailed;
    viewer.player.start(steps, this.number - stretch.first, viewer.data.fps, isReady, (number) => {
      this.number = number;
      viewer.paint();
    });
  }

  pause() {
    this.isPaused = true;
    this.viewer.player.stop();
  }

  step(by) {
    this.pause();
    if (!this.stretch) return;
    const [{ first }, count] = [this.stretch, countOf(this.stretch)];
    this.number = first + ((this.number - first + by + count) % count);
  }

  // A scored frame's pane, turned into that of the frame which the loop is at.
  pane(pane) {
    const { stretch, number, viewer } = this;
    if (!stretch || this.started !== stretch) return { ...pane, scores: "" };
    const one = viewer.data.candidates.find((candidate) => candidate.id === pane.id);
    const t = timeOf(stretch, number);
    const text = t ? `made, ${timeText(viewer.data, one, t)}` : ["input frame", one?.inputs].filter(Boolean).join(", ");
    const scores = viewer.player.steps ? "" : one ? text : `frame ${number}`;
    return { ...pane, scores, url: this.address(pane.id ?? "truth", number) };
  }

  entry(pane) {
    const { error } = this.viewer.stretch;
    if (!this.stretch) return { error };
    return this.reel.entry(pane.id ?? "truth", this.number - this.stretch.first);
  }

  get position() {
    const { stretch } = this;
    return stretch ? `Frame ${this.number} · loop ${stretch.first} to ${stretch.last}` : "";
  }

  get legend() {
    const coarse = this.reel.region?.isCoarse && "To fit in memory, these frames are coarser than the screen: shorten the loop.";
    return [this.rateText(), this.stretch?.note, coarse].filter(Boolean).join(" ");
  }

  rateText() {
    const { data, player } = this.viewer;
    if (this.viewer.stretch.error || this.reel.hasFailed) return "The loop cannot play, because its frames could not be loaded.";
    const { rate } = data;
    const { shown, refresh } = player.rates;
    if (!shown) return rate;
    const wanted = data.fps * player.speed;
    if (shown < wanted * KEEPS_UP) {
      const reached = `It plays at only ${shown.toFixed(0)} of ${rounded(wanted)} fps`;
      return `${rate} ${reached}, as this screen or computer cannot keep up. No frame is skipped, so the motion is too slow.`;
    }
    const refreshes = refresh / wanted;
    const isEven = Math.abs(refreshes / Math.round(refreshes) - 1) < EVEN_ENOUGH;
    const judder = ` At ${refresh.toFixed(0)} Hz the screen holds frames for unequal times, which adds the same judder to every pane.`;
    return `${rate} Playing at ${rounded(wanted)} fps.${isEven ? "" : judder}`;
  }
}
