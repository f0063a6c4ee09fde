// Playing the sequence at its doubled rate: input, interpolated frame, input, interpolated frame.
export class Player {
  // `isReady` says whether a step's pictures have arrived; `show` puts it on screen.
  constructor(isReady, show) {
    Object.assign(this, { isReady, show, steps: null, speed: 1 });
  }

  start(data, index, withInputs) {
    this.steps = data.frames.flatMap((triplet, at) => {
      const joinsNext = data.frames[at + 1]?.frame === triplet.frame + 2;
      const phases = !withInputs ? ["truth"] : joinsNext ? ["first", "truth"] : ["first", "truth", "last"];
      return phases.map((phase) => ({ index: at, phase }));
    });
    this.position = this.steps.findIndex((step) => step.index === index && step.phase === "truth");
    this.milliseconds = (withInputs ? 1000 : 2000) / data.fps;
    this.due = performance.now();
    cancelAnimationFrame(this.request);
    this.request = requestAnimationFrame((now) => this.tick(now));
  }

  stop() {
    this.steps = null;
    cancelAnimationFrame(this.request);
  }

  upcoming(count) {
    const length = Math.min(count, this.steps.length);
    return Array.from({ length }, (_, ahead) => this.steps[(this.position + 1 + ahead) % this.steps.length]);
  }

  // A late picture is waited for, never skipped: skipping would hide the flicker being looked for.
  tick(now) {
    const [next] = this.upcoming(1);
    if (now >= this.due && this.isReady(next)) {
      const interval = this.milliseconds / this.speed;
      this.due = (now - this.due > interval ? now : this.due) + interval;
      this.position = (this.position + 1) % this.steps.length;
      this.show(next);
    }
    this.request = requestAnimationFrame((later) => this.tick(later));
  }
}
