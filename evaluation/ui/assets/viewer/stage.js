// The canvas. Everything here is in device pixels, so that image pixels land on whole ones.
const LABEL_HEIGHT = 40;
const GAP = 4;
export const BACKGROUND = "#14171c";
const LOUPE_SIDE = 168;
const SCALES = [1 / 16, 1 / 12, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function nextScale(scale, direction) {
  const beyond = SCALES.filter((step) => (step / scale - 1) * direction > 0.02);
  return (direction > 0 ? beyond[0] : beyond.at(-1)) ?? scale;
}

// Match a canvas's pixels to the screen's, and return the ratio between them and CSS pixels.
export function fitCanvas(canvas, cssWidth, cssHeight) {
  const ratio = devicePixelRatio;
  const [width, height] = [cssWidth, cssHeight].map((side) => Math.max(Math.floor(side * ratio), 1));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  return ratio;
}

export class Stage {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
  }

  // Lay out `count` panes for an image of that size, and work out the zoom that they share.
  arrange(cssWidth, cssHeight, count, image, state) {
    const ratio = (this.ratio = fitCanvas(this.canvas, cssWidth, cssHeight));
    const { width, height } = this.canvas;
    Object.assign(this.canvas.style, { width: `${width / ratio}px`, height: `${height / ratio}px` });
    this.image = image;
    this.isWipe = state.layout === "wipe" && state.mode !== "slice";
    const [label, gap] = [LABEL_HEIGHT, GAP].map((length) => Math.round(length * ratio));
    const cells = this.isWipe ? 1 : count;

    let best;
    for (let columns = 1; columns <= cells; columns++) {
      const w = Math.floor((width - gap * (columns - 1)) / columns);
      const h = Math.max(Math.floor((height - gap) / Math.ceil(cells / columns)) - label, 1);
      const fit = Math.min(w / image.width, h / image.height);
      if (!best || fit > best.fit) best = { columns, w, h, fit };
    }
    const { columns, w, h, fit } = best;
    this.rectangles = Array.from({ length: count }, (_, index) => {
      const cell = index % cells;
      const [column, row] = [cell % columns, Math.floor(cell / columns)];
      return { x: column * (w + gap), y: row * (h + label) + label, w, h };
    });
    this.label = label;
    this.split = Math.round(clamp(state.split, 0, 1) * w);

    const asked = state.zoom && clamp(state.zoom * ratio, SCALES[0], SCALES.at(-1));
    this.fit = fit;
    this.scale = asked ? (asked > 0.99 ? Math.round(asked) : asked) : fit;
    const offset = (centre, side, room) => {
      const length = side * this.scale;
      const wanted = room / 2 - (centre ?? side / 2) * this.scale;
      return Math.round(length <= room ? (room - length) / 2 : clamp(wanted, room - length, 0));
    };
    this.origin = { x: offset(state.x, image.width, w), y: offset(state.y, image.height, h) };
  }

  // The image point at the middle of each pane, once the image has been kept from leaving it.
  get centre() {
    const { w, h } = this.rectangles[0];
    return { x: (w / 2 - this.origin.x) / this.scale, y: (h / 2 - this.origin.y) / this.scale };
  }

  // The whole image pixels that are in view.
  get crop() {
    const span = (origin, room, side) => {
      const start = clamp(Math.floor(-origin / this.scale), 0, side);
      return [start, clamp(Math.ceil((room - origin) / this.scale), 0, side) - start];
    };
    const [x, w] = span(this.origin.x, this.rectangles[0].w, this.image.width);
    const [y, h] = span(this.origin.y, this.rectangles[0].h, this.image.height);
    return { x, y, w, h };
  }

  // The pane under a canvas point, and the place within the pane and within the image.
  locate({ x, y }) {
    let pane = this.rectangles.findIndex((r) => x >= r.x && x < r.x + r.w && y >= r.y && y < r.y + r.h);
    if (pane < 0) return null;
    const inPane = { x: x - this.rectangles[pane].x, y: y - this.rectangles[pane].y };
    if (this.isWipe && inPane.x >= this.split) pane = 1;
    const point = this.pointIn(pane, { x, y });
    const inside = point.x >= 0 && point.y >= 0 && point.x < this.image.width && point.y < this.image.height;
    return { pane, inPane, point, inside };
  }

  // Where a canvas point is in the image of that pane, be it outside the pane.
  pointIn(pane, { x, y }) {
    const r = this.rectangles[pane];
    return { x: (x - r.x - this.origin.x) / this.scale, y: (y - r.y - this.origin.y) / this.scale };
  }

  // A bitmap with a `region` holds only that part of the image, and perhaps shrunk.
  drawPart(bitmap, part, left, top, scale) {
    const region = bitmap.region ?? { x: 0, y: 0, w: bitmap.width, h: bitmap.height };
    const [across, down] = [bitmap.width / region.w, bitmap.height / region.h];
    const from = [(part.x - region.x) * across, (part.y - region.y) * down, part.w * across, part.h * down];
    this.context.drawImage(bitmap, ...from, left + part.x * scale, top + part.y * scale, part.w * scale, part.h * scale);
  }

  draw(bitmaps, pointed, magnify) {
    const { context, canvas, crop, scale, origin } = this;
    context.fillStyle = BACKGROUND;
    context.fillRect(0, 0, canvas.width, canvas.height);
    this.rectangles.forEach((r, index) => {
      if (!bitmaps[index]) return;
      const [left, right] = !this.isWipe ? [0, r.w] : index ? [this.split, r.w] : [0, this.split];
      this.clipped(r.x + left, r.y, right - left, r.h, () => {
        context.imageSmoothingEnabled = scale < 1; // shrinking without it would invent patterns
        this.drawPart(bitmaps[index], crop, r.x + origin.x, r.y + origin.y, scale);
      });
    });
    if (this.isWipe) this.drawHandle();
    if (pointed?.inside && magnify) this.drawLoupes(bitmaps, pointed);
  }

  drawHandle() {
    const { context, ratio } = this;
    const { y, h } = this.rectangles[0];
    context.fillStyle = "#fff";
    context.fillRect(this.split - Math.ceil(ratio / 2), y, Math.ceil(ratio), h);
    context.beginPath();
    context.roundRect(this.split - 4 * ratio, y + h / 2 - 18 * ratio, 8 * ratio, 36 * ratio, 4 * ratio);
    context.fill();
  }

  drawLoupes(bitmaps, { inPane, point }) {
    const { context, ratio } = this;
    const scale = Math.max(Math.round(this.scale * 4), Math.round(6 * ratio));
    this.rectangles.forEach((r, index) => {
      if (!bitmaps[index] || bitmaps[index].region?.scale < 1) return; // those are not the frame's pixels
      const side = Math.min(Math.round(LOUPE_SIDE * ratio), r.w, r.h);
      // In a wipe the two sides' loupes stand next to each other.
      const [before, wide] = this.isWipe ? [side, 2 * side] : [side / 2, side];
      const x = r.x + Math.round(clamp(inPane.x - before, 0, r.w - wide)) + (this.isWipe ? index * side : 0);
      const y = r.y + Math.round(clamp(inPane.y - side / 2, 0, r.h - side));
      const corner = (start, at) => Math.round(start + side / 2 - (Math.floor(at) + 0.5) * scale);
      const [left, top] = [corner(x, point.x), corner(y, point.y)];
      this.clipped(x, y, side, side, () => {
        context.fillStyle = BACKGROUND;
        context.fillRect(x, y, side, side);
        context.imageSmoothingEnabled = false;
        this.drawPart(bitmaps[index], { x: 0, y: 0, w: this.image.width, h: this.image.height }, left, top, scale);
      });
      Object.assign(context, { strokeStyle: "#fff", lineWidth: ratio });
      context.strokeRect(x, y, side, side);
      context.strokeRect(left + Math.floor(point.x) * scale, top + Math.floor(point.y) * scale, scale, scale);
    });
  }

  clipped(x, y, width, height, paint) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(x, y, width, height);
    this.context.clip();
    paint();
    this.context.restore();
  }
}
