// Voting. One player draws both sides in the same tick, so they cannot drift apart.
import { Player } from "../viewer/player.js";
import { Gone, Pairs } from "./pairs.js";

const MARKUP = `
<div class="top">
  <h3>Which looks better? <small></small></h3>
  <button class="undo">Undo <kbd>Backspace</kbd></button>
  <button class="full">Full screen</button>
  <a class="stop">Stop</a>
  <a class="results">Stop and show the results</a>
</div>
<div class="stage">
  <div class="sides" hidden><canvas></canvas><canvas></canvas></div>
  <p class="status" role="status"></p>
</div>
<div class="answers">
  <button value="left">Left <kbd>←</kbd></button>
  <button value="same">The same <kbd>↓</kbd></button>
  <button value="right">Right <kbd>→</kbd></button>
</div>
<p class="note"></p>
<p class="message warning pace" hidden></p>
<p class="message error" role="alert" hidden></p>`;
const KEYS = { ArrowLeft: "left", ArrowDown: "same", ArrowRight: "right" };
// Longer than a double press, so that the second press cannot fall on the next pair.
const LEAST_MILLISECONDS = 700;
const GAP = 12;
const ROOM_FOR_CONTROLS = 220;

export class Booth {
  constructor(root, data) {
    root.innerHTML = MARKUP;
    Object.assign(this, { root, token: data.token, viewer: data.viewer, pair: null, error: "" });
    this.canvases = [...root.querySelectorAll("canvas")];
    this.pairs = new Pairs(data.token, () => this.update());
    this.player = new Player();
    this.find(".stop").href = data.stop;
    this.find(".results").href = data.results;
    this.find(".undo").onclick = () => this.undo();
    this.find(".full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen());
    for (const button of root.querySelectorAll(".answers button")) button.onclick = () => this.vote(button.value);
    this.listening = new AbortController();
    const { signal } = this.listening;
    window.addEventListener("keydown", (event) => this.press(event), { signal });
    window.addEventListener("resize", () => this.fit(), { signal });
    this.update();
    this.pairs.fill();
  }

  close() {
    this.listening.abort();
    this.player.stop();
    this.pairs.close();
    this.token = null;
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  get canVote() {
    return Boolean(this.pair && this.hasPlayed && !this.isSending);
  }

  press(event) {
    if (!this.root.isConnected) return this.close();
    const choice = KEYS[event.key];
    if (!(choice || event.key === "Backspace") || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (event.repeat) return;
    if (choice) this.vote(choice);
    else this.undo();
  }

  vote(choice) {
    if (!this.canVote) return;
    const { pair } = this;
    this.sending("That vote was not stored", () => this.pairs.vote(pair, choice, (performance.now() - this.began) / 1000));
  }

  undo() {
    if (this.isSending || !this.pairs.last) return;
    this.sending("That vote was not undone", () => this.pairs.undo());
  }

  async sending(failure, work) {
    this.isSending = true;
    this.update();
    try {
      await work();
      this.error = "";
    } catch (error) {
      const cause = error instanceof Gone ? "the app was restarted, or the run deleted" : "the app could not take it";
      this.error = `${failure}, because ${cause}. Your earlier votes are safe.`;
    }
    this.isSending = false;
    this.update();
  }

  update() {
    if (this.token && !this.root.isConnected && this.pairs.fault) this.close();
    const { ready, count, isExhausted, fault, failure, last } = this.pairs;
    if ((ready[0] ?? null) !== this.pair) this.show(ready[0] ?? null);
    let status = "Making the next loops…";
    if (fault) status = fault instanceof Gone ? "This blind test is no longer here." : "The app gives no loops. Trying again…";
    if (isExhausted) status = failure || "Nothing is left to compare. Each pair has been shown twice on each loop, unless its two loops are identical.";
    this.find(".status").textContent = this.pair ? "" : status;
    this.find("small").textContent = count === null ? this.viewer : `${this.viewer} · ${count} ${count === 1 ? "vote" : "votes"}`;
    this.find(".undo").disabled = this.isSending || !last;
    for (const button of this.root.querySelectorAll(".answers button")) button.disabled = !this.canVote;
    Object.assign(this.find(".error"), { textContent: this.error, hidden: !this.error });
    this.root.dataset.waiting = ready.length;
  }

  show(pair) {
    this.player.stop();
    Object.assign(this, { pair, hasPlayed: false, drawn: 0 });
    this.find(".sides").hidden = !pair;
    this.find(".note").textContent = pair?.note ?? "";
    if (!pair) return;
    for (const canvas of this.canvases) Object.assign(canvas, { width: pair.width, height: pair.height });
    this.fit();
    const steps = [...pair.loops[0].keys()];
    this.player.start(steps, steps.length - 1, pair.fps, () => true, (index) => this.draw(index));
  }

  // Each pixel covers a whole number of the screen's pixels, whatever the browser's zoom.
  fit() {
    if (!this.pair) return;
    const { width, height } = this.pair;
    const across = (this.find(".stage").clientWidth - GAP) / (2 * width);
    const fitting = Math.min(across, (innerHeight - ROOM_FOR_CONTROLS) / height) * devicePixelRatio;
    const scale = Math.max(Math.floor(fitting), 1) / devicePixelRatio;
    // In too narrow a window, both sides lose the same columns on their right.
    const shown = Math.floor(width * Math.min(scale, across) * devicePixelRatio + 1e-6) / devicePixelRatio;
    for (const { style } of this.canvases) Object.assign(style, { width: `${shown}px`, height: `${height * scale}px` });
  }

  draw(index) {
    if (!this.root.isConnected) return queueMicrotask(() => this.close());
    const { loops, fps } = this.pair;
    this.canvases.forEach((canvas, side) => canvas.getContext("2d").drawImage(loops[side][index], 0, 0));
    const now = performance.now();
    if (!this.drawn++) this.began = now;
    // The player makes up for a first frame that was drawn late, so counting frames is not enough.
    const least = Math.max(LEAST_MILLISECONDS, (1000 * (loops[0].length - 1)) / fps);
    if (!this.hasPlayed && this.drawn >= loops[0].length && now - this.began >= least) {
      this.hasPlayed = true;
      this.update();
    }
    // No frame is ever skipped, so a slow screen slows the loops down. The viewer must know.
    const { shown } = this.player.rates;
    if (!shown || index) return;
    const textContent = `This screen shows only ${Math.round(shown)} frames a second, so the loops play too slowly.`;
    Object.assign(this.find(".pace"), { textContent, hidden: shown > 0.9 * fps });
  }
}
