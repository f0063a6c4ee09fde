// The line of a slice, as [x, y, x, y] of its two end pixels, and the ways to change it.
import { clamp } from "./stage.js";

const TURN = Math.PI / 12;
const SNAP = 0.07; // a line of less slope than this becomes level or upright
const SHORTEST = 4;
const COLOUR = "#ffd23f";

export const lengthOf = ([x0, y0, x1, y1]) => Math.hypot(x1 - x0, y1 - y0);

export function inside(line, { width, height }) {
  return line.map((value, at) => clamp(Math.round(value), 0, (at % 2 ? height : width) - 1));
}

export function lineOf(data, state) {
  const { width, height } = data;
  const line = state.line && inside(state.line, data);
  return line && lengthOf(line) ? line : inside([width / 4, height / 2, (3 * width) / 4, height / 2], data);
}

// It stops at the edge of the frame, and keeps its length.
export function moved([x0, y0, x1, y1], dx, dy, { width, height }) {
  const x = clamp(Math.round(dx), -Math.min(x0, x1), width - 1 - Math.max(x0, x1));
  const y = clamp(Math.round(dy), -Math.min(y0, y1), height - 1 - Math.max(y0, y1));
  return [x0 + x, y0 + y, x1 + x, y1 + y];
}

// About its middle.
export function reshaped(line, turns, stretch, image) {
  const [x0, y0, x1, y1] = line;
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const turned = turns ? (Math.round(angle / TURN) + turns) * TURN : angle;
  const half = Math.max(lengthOf(line) * stretch, SHORTEST) / 2;
  const [x, y, dx, dy] = [(x0 + x1) / 2, (y0 + y1) / 2, half * Math.cos(turned), half * Math.sin(turned)];
  return inside([x - dx, y - dy, x + dx, y + dy].map((value) => +value.toFixed(3)), image);
}

// What a drag from `from` does: it takes an end or the whole line if that is within reach, and else draws a new one.
// Returns the line for each later point, or null while that would be too short.
export function dragged(line, from, reach, image) {
  const [x, y] = [from.x - 0.5, from.y - 0.5];
  const [x0, y0, x1, y1] = line;
  const towards = (fixedX, fixedY, to) => {
    const [dx, dy] = [to.x - 0.5 - fixedX, to.y - 0.5 - fixedY];
    const end = [Math.abs(dx) < SNAP * Math.abs(dy) ? 0 : dx, Math.abs(dy) < SNAP * Math.abs(dx) ? 0 : dy];
    const drawn = inside([fixedX, fixedY, fixedX + end[0], fixedY + end[1]], image);
    return lengthOf(drawn) >= SHORTEST ? drawn : null;
  };
  const reversed = (drawn) => drawn && [...drawn.slice(2), ...drawn.slice(0, 2)];
  if (Math.hypot(x - x1, y - y1) < reach) return (to) => towards(x0, y0, to);
  if (Math.hypot(x - x0, y - y0) < reach) return (to) => reversed(towards(x1, y1, to));
  const along = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / lengthOf(line) ** 2, 0, 1);
  if (Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y) < reach) {
    return (to) => moved(line, to.x - from.x, to.y - from.y, image);
  }
  return (to) => towards(x, y, to);
}

// Over a picture whose corner is at (left, top). `unit` is the size of a CSS pixel.
export function drawLine(context, line, left, top, scale, unit) {
  const ends = [0, 2].map((at) => [left + (line[at] + 0.5) * scale, top + (line[at + 1] + 0.5) * scale]);
  context.save();
  for (const [strokeStyle, width] of [["#000", 3.5], [COLOUR, 1.5]]) {
    Object.assign(context, { strokeStyle, lineWidth: width * unit });
    context.beginPath();
    ends.forEach((end) => context.lineTo(...end));
    context.stroke();
  }
  Object.assign(context, { font: `600 ${11 * unit}px system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  ends.forEach(([x, y], at) => {
    context.fillStyle = COLOUR;
    context.beginPath();
    context.arc(x, y, 8 * unit, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = "#000";
    context.fillText("AB"[at], x, y + unit / 2);
  });
  context.restore();
}
