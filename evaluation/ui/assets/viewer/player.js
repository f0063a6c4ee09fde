// Showing steps at a rate, and measuring the rate that is reached.
const MEASURED_MS = 2000;
const REFRESHES_MEASURED = 31;

export class Player {
  constructor() {
    Object.assign(this, { steps: null, speed: 1, shownAt: [], refreshes: [] });
  }

  // `isReady` says whether a step's pictures have arrived; `show` puts it on screen.
  start(steps, position, fps, isReady, show) {
    this.stop();
    Object.assign(this, { steps, position, fps, isReady, show, due: performance.now(), tickedAt: null });
    this.request = requestAnimationFrame((now) => this.tick(now));
  }

  stop() {
    this.steps = null;
    this.shownAt = [];
    cancelAnimationFrame(this.request);
  }

  setSpeed(speed) {
    this.speed = speed;
    this.shownAt = [];
  }

  upcoming(count) {
    const length = Math.min(count, this.steps.length);
    return Array.from({ length }, (_, ahead) => this.steps[(this.position + 1 + ahead) % this.steps.length]);
  }

  get refreshMs() {
    return this.refreshes.toSorted((a, b) => a - b)[this.refreshes.length >> 1] ?? 0;
  }

  // Steps and refreshes of the screen per second, once there have been enough to tell.
  get rates() {
    const elapsed = this.shownAt.at(-1) - this.shownAt[0];
    if (!(elapsed > MEASURED_MS / 2)) return {};
    return { shown: (1000 * (this.shownAt.length - 1)) / elapsed, refresh: 1000 / this.refreshMs };
  }

  // A late picture is waited for, never skipped: skipping would hide the flicker being looked for.
  tick(now) {
    if (this.tickedAt) this.refreshes = [...this.refreshes, now - this.tickedAt].slice(-REFRESHES_MEASURED);
    this.tickedAt = now;
    this.request = requestAnimationFrame((later) => this.tick(later));
    const [next] = this.upcoming(1);
    if (!this.isReady(next)) {
      this.shownAt = [];
    } else if (now >= this.due - this.refreshMs / 2) {
      // The nearest refresh is taken, or a rate equal to the screen's would keep missing by a hair.
      const interval = 1000 / this.fps / this.speed;
      this.due = (now - this.due > interval || !this.shownAt.length ? now : this.due) + interval;
      this.shownAt = [...this.shownAt.filter((at, index, all) => now - (all[index + 1] ?? now) < MEASURED_MS), now];
      this.position = (this.position + 1) % this.steps.length;
      this.show(next);
    }
  }
}

// The scored frames as the converted video would have them: each span's hidden frames between its inputs.
export function scoredSteps({ frames, factor }, withInputs) {
  return frames.flatMap(({ frame, start }, index) => {
    const opens = withInputs && frame === start + 1;
    const closes = withInputs && frame === start + factor - 1 && frames[index + 1]?.frame !== frame + 2;
    return [opens && "first", "truth", closes && "last"].filter(Boolean).map((phase) => ({ index, phase }));
  });
}
