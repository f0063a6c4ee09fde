// The score strip under the picture, which is also the scrubber.
import { clamp, fitCanvas } from "./stage.js";

const MARGIN = { left: 52, right: 10, top: 7, bottom: 7 };
const DASHES = { fp16: [6, 3], int8: [2, 2], w8a16: [7, 2, 2, 2] };

export class Strip {
  constructor(canvas, onScrub) {
    this.canvas = canvas;
    this.curves = document.createElement("canvas"); // drawn once, not at every step
    const scrub = (event) => {
      const share = (event.offsetX - MARGIN.left) / (canvas.clientWidth - MARGIN.left - MARGIN.right);
      onScrub(Math.round(clamp(share, 0, 1) * (this.count - 1)));
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      scrub(event);
    };
    canvas.onpointermove = (event) => event.buttons && scrub(event);
  }

  draw(data, candidates, index) {
    const { canvas } = this;
    const ratio = fitCanvas(canvas, canvas.clientWidth, canvas.clientHeight);
    const ink = getComputedStyle(canvas).color;
    this.count = data.frames.length;
    const version = [canvas.width, ink, ...candidates.map((one) => one.id)].join();
    if (this.version !== version || this.data !== data) this.drawCurves(data, candidates, ink);
    Object.assign(this, { version, data });
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.drawImage(this.curves, 0, 0);
    context.fillStyle = ink;
    context.fillRect(Math.round((this.place(index) - 1) * ratio), 0, 2 * ratio, canvas.height);
  }

  place(index) {
    const share = this.count > 1 ? index / (this.count - 1) : 0.5;
    return MARGIN.left + share * (this.canvas.clientWidth - MARGIN.left - MARGIN.right);
  }

  drawCurves(data, candidates, ink) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const ratio = fitCanvas(this.curves, width, height);
    const context = this.curves.getContext("2d");
    context.reset();
    context.scale(ratio, ratio);
    const metric = data.metrics.find((one) => one.column === data.focus);

    // A repeated frame's 100 dB would flatten the rest, so flagged frames do not set the scale.
    let [low, high] = [Infinity, -Infinity];
    const allFlagged = data.frames.every((frame) => frame.flags);
    for (const one of candidates) {
      one.scores[metric.column].forEach((value, index) => {
        if (value === null || (data.frames[index].flags && !allFlagged)) return;
        [low, high] = [Math.min(low, value), Math.max(high, value)];
      });
    }
    context.fillStyle = "rgba(224, 160, 20, 0.35)";
    data.frames.forEach((frame, index) => frame.flags && context.fillRect(this.place(index) - 2, 0, 4, height));
    if (low > high) return;

    const span = height - MARGIN.top - MARGIN.bottom;
    const level = (value) => MARGIN.top + span * clamp(high > low ? (high - value) / (high - low) : 0.5, 0, 1);
    for (const one of candidates) {
      context.beginPath();
      one.scores[metric.column].forEach((value, index) => {
        if (value === null) return;
        context.lineTo(this.place(index), level(value));
        if (this.count === 1) context.arc(this.place(index), level(value), 2, 0, 7);
      });
      context.setLineDash(DASHES[one.precision] ?? []);
      Object.assign(context, { strokeStyle: one.colour, lineWidth: 1.5 });
      context.stroke();
    }
    Object.assign(context, { fillStyle: ink, globalAlpha: 0.7, font: "10px sans-serif", textBaseline: "middle" });
    context.fillText(high.toFixed(metric.decimals), 5, MARGIN.top + 2);
    context.fillText(metric.label, 5, height / 2, MARGIN.left - 9);
    context.fillText(low.toFixed(metric.decimals), 5, height - MARGIN.bottom - 2);
  }
}
