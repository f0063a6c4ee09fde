// Saving what is on screen as lossless files.
import { drawLine } from "./line.js";
import { arrangePlots, drawPlots } from "./plots.js";
import { countOf } from "./stretch.js";

const PANE_WIDTH = 420;
const LABEL_HEIGHT = 58;
const GAP = 8;
const SLICE_FIGURE = { unit: 2, picture: 720, plot: 720, margins: 140, leastHeight: 400, foot: 64 };
const ON_PAPER = { ink: "#1c2430", quiet: "#4a5566", caveat: "#8a5a00" };

async function save(canvas, nameParts) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await canvas.convertToBlob());
  link.download = `${nameParts.filter(Boolean).join("_").replace(/[^\p{L}\p{N}._-]+/gu, "-")}.png`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function savePane(bitmap, nameParts) {
  const canvas = new OffscreenCanvas(bitmap.width, bitmap.height);
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return save(canvas, nameParts);
}

// The same crop of every pane, enlarged by a whole number, each under its label.
export function saveFigure(panes, bitmaps, crop, caption, nameParts) {
  const scale = Math.max(Math.ceil(PANE_WIDTH / crop.w), 1);
  const [width, height] = [crop.w * scale, crop.h * scale];
  const text = Math.max(width / 640, 1);
  const label = Math.round(LABEL_HEIGHT * text);
  const columns = Math.min(panes.length, panes.length === 4 ? 2 : panes.length > 9 ? 4 : 3);
  const rows = Math.ceil(panes.length / columns);
  const canvas = new OffscreenCanvas(columns * (width + GAP) + GAP, rows * (height + label) + label);
  const context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "#fff", imageSmoothingEnabled: false });
  context.fillRect(0, 0, canvas.width, canvas.height);
  const write = (words, weight, size, x, y, room) => {
    context.font = `${weight} ${size * text}px system-ui, sans-serif`;
    context.fillText(words, x, y, room);
  };
  context.fillStyle = "#1c2430";
  panes.forEach((pane, index) => {
    const x = GAP + (index % columns) * (width + GAP);
    const y = Math.floor(index / columns) * (height + label) + label;
    write([pane.title, pane.caveat].filter(Boolean).join(", "), 600, 16, x, y - 27 * text, width);
    write(pane.scores, 400, 14, x, y - 8 * text, width);
    if (bitmaps[index]) context.drawImage(bitmaps[index], crop.x, crop.y, crop.w, crop.h, x, y, width, height);
  });
  const where = `${crop.w}×${crop.h} at (${crop.x}, ${crop.y}), enlarged ${scale}×. Scores are of the whole frame.`;
  write(caption, 400, 14, GAP, canvas.height - 32 * text, canvas.width - 2 * GAP);
  write(where, 400, 14, GAP, canvas.height - 12 * text, canvas.width - 2 * GAP);
  return save(canvas, nameParts);
}

// The picture with its line, and beside it the slices with their axes, at least one pixel for each sample.
export function saveSlices(picture, line, slices, stretch, samples, caption, nameParts) {
  const { unit, margins, leastHeight, foot, ...widths } = SLICE_FIGURE;
  const frames = countOf(stretch);
  const columns = Math.ceil(Math.sqrt(slices.length));
  const cell = { w: Math.ceil(widths.plot / samples) * samples + margins, h: Math.ceil(leastHeight / frames) * frames + margins };
  const area = { x: widths.picture + 4 * GAP, y: 0, w: columns * cell.w, h: Math.ceil(slices.length / columns) * cell.h + foot };
  const canvas = new OffscreenCanvas(area.x + area.w, area.h + foot);
  const context = canvas.getContext("2d");
  context.fillStyle = "#fff";
  context.fillRect(0, 0, canvas.width, canvas.height);
  const plots = arrangePlots(area, slices.length, samples, frames, unit);
  drawPlots(context, area, plots, slices, stretch, samples, { ...ON_PAPER, unit });
  const [left, top] = [2 * GAP, plots[0].y];
  const scale = Math.min(widths.picture / picture.width, (area.h - top) / picture.height);
  context.drawImage(picture, left, top, picture.width * scale, picture.height * scale);
  drawLine(context, line, left, top, scale, unit);
  Object.assign(context, { fillStyle: ON_PAPER.ink, font: `400 ${13 * unit}px system-ui, sans-serif` });
  context.fillText(caption, left, canvas.height - foot / 2, canvas.width - 2 * left);
  return save(canvas, nameParts);
}
