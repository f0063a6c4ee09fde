// Slices side by side, with their axes: position across, and time downwards. Used for the screen and for files.
import { countOf, timeOf } from "./stretch.js";

const MARGIN = { left: 54, right: 14, top: 22, bottom: 32 };
const KEY_HEIGHT = 22;
const MARK_WIDTH = 6;
const MARKS = { real: "#3d9be9", made: "#f08a24" };
const BEST_ASPECT = 1.5;

// The plots' rectangles within `area`. Every frame gets the same whole number of rows, if there is room for one.
export function arrangePlots(area, count, samples, frames, unit) {
  const { left, right, top, bottom } = Object.fromEntries(Object.entries(MARGIN).map(([side, size]) => [side, Math.round(size * unit)]));
  const key = Math.round(KEY_HEIGHT * unit);
  const grids = Array.from({ length: count }, (_, less) => {
    const columns = less + 1;
    const cell = { w: Math.floor(area.w / columns), h: Math.floor((area.h - key) / Math.ceil(count / columns)) };
    return { columns, cell, w: Math.max(cell.w - left - right, 1), h: Math.max(cell.h - top - bottom, 1) };
  });
  const merit = ({ w, h }) => Math.min(w / BEST_ASPECT, h) * (h < frames ? h / frames / 2 : 1);
  const { columns, cell, ...room } = grids.reduce((best, grid) => (merit(grid) > merit(best) ? grid : best));
  const w = room.w >= 2 * samples ? room.w - (room.w % samples) : room.w;
  const h = room.h >= frames ? room.h - (room.h % frames) : room.h;
  return Array.from({ length: count }, (_, index) => ({
    x: area.x + (index % columns) * cell.w + left,
    y: area.y + key + Math.floor(index / columns) * cell.h + top,
    w,
    h,
    room: cell.w - left - right / 2,
  }));
}

// `looks` holds the colours `ink`, `quiet` and `caveat`, and `unit`, the size of a CSS pixel.
export function drawPlots(context, area, plots, slices, stretch, samples, looks) {
  const { unit } = looks;
  const write = (words, x, y, { align = "left", colour = looks.quiet, font = "400 11" } = {}, room = undefined) => {
    const [weight, size] = font.split(" ");
    Object.assign(context, { font: `${weight} ${size * unit}px system-ui, sans-serif`, textAlign: align, fillStyle: colour });
    context.fillText(words, x, y, room);
    return context.measureText(words).width;
  };
  context.save();
  context.textBaseline = "middle";
  let x = plots[0].x;
  for (const [name, colour] of Object.entries(MARKS)) {
    context.fillStyle = colour;
    context.fillRect(x, area.y + 8 * unit, MARK_WIDTH * unit, 10 * unit);
    x += write(`${name} frame`, x + 10 * unit, area.y + 13 * unit) + 24 * unit;
  }
  slices.forEach(({ pane, bitmap, isStale }, index) => {
    const plot = plots[index];
    const title = { colour: looks.ink, font: "600 12" };
    const caveat = pane.caveat ? { colour: looks.caveat, font: "400 11" } : null;
    const most = plot.room * (caveat ? 0.62 : 0.95);
    const used = Math.min(write(pane.title, plot.x, plot.y - 10 * unit, title, most), most) + 6 * unit;
    if (caveat) write(pane.caveat, plot.x + used, plot.y - 10 * unit, caveat, plot.room - used);
    context.globalAlpha = isStale ? 0.35 : 1;
    if (bitmap?.width) drawSlice(context, bitmap, plot);
    context.globalAlpha = 1;
    drawAxes(context, plot, stretch, samples, pane.id !== undefined, write, unit);
  });
  context.restore();
}

// Rows are never blended into each other, unless they outnumber the pixels: that would hide the flicker.
function drawSlice(context, bitmap, { x, y, w, h }) {
  const row = new OffscreenCanvas(w, bitmap.height).getContext("2d");
  Object.assign(row, { imageSmoothingEnabled: w % bitmap.width > 0, imageSmoothingQuality: "high" });
  row.drawImage(bitmap, 0, 0, w, bitmap.height);
  context.imageSmoothingEnabled = h < bitmap.height;
  context.drawImage(row.canvas, x, y, w, h);
}

function drawAxes(context, { x, y, w, h }, stretch, samples, hasMadeFrames, write, unit) {
  const [frames, mark] = [countOf(stretch), Math.round(MARK_WIDTH * unit)];
  const rowHeight = h / frames;
  const every = stretch.factor * Math.ceil((24 * unit) / (rowHeight * stretch.factor));
  for (let row = 0; row < frames; row++) {
    context.fillStyle = hasMadeFrames && timeOf(stretch, stretch.first + row) ? MARKS.made : MARKS.real;
    context.fillRect(x - mark - Math.round(2 * unit), y + row * rowHeight, mark, rowHeight);
    if (row % every === 0) write(stretch.first + row, x - mark - 5 * unit, y + (row + 0.5) * rowHeight, { align: "right" });
  }
  context.save();
  context.translate(x - 46 * unit, y + h / 2);
  context.rotate(-Math.PI / 2);
  write("← time (frame)", 0, 0, { align: "center" });
  context.restore();

  const least = (44 * unit * samples) / w;
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.max(Math.floor(Math.log10(least)), 0)).find((size) => size >= least);
  for (let at = 0; at < samples; at += step) {
    const across = x + ((at + 0.5) * w) / samples;
    write(at, across, y + h + 11 * unit, { align: "center" });
    context.fillRect(Math.round(across), y + h, Math.ceil(unit), 3 * unit);
  }
  write("position from A to B (pixels)", x + w / 2, y + h + 24 * unit, { align: "center" }, w + 40 * unit);
}
