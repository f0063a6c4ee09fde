// Turning the server's grey error images into colour.
const STOPS = [[0, 0, 6], [72, 14, 106], [168, 46, 94], [238, 106, 34], [250, 194, 40], [255, 255, 214]];

function colourAt(share) {
  const place = Math.min(share, 1) * (STOPS.length - 1);
  const low = Math.min(Math.floor(place), STOPS.length - 2);
  return STOPS[low].map((from, channel) => from + (STOPS[low + 1][channel] - from) * (place - low));
}

// One RGBA word for each grey level.
function palette(gain) {
  const levels = Array.from({ length: 256 }, (_, level) => [...colourAt((level * gain) / 255), 255]);
  return new Uint32Array(Uint8ClampedArray.from(levels.flat()).buffer);
}

export function pixelsOf(bitmap, x = 0, y = 0, width = bitmap.width, height = bitmap.height) {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, -x, -y);
  return context.getImageData(0, 0, width, height);
}

export function colourise(grey, gain) {
  const image = pixelsOf(grey);
  const words = new Uint32Array(image.data.buffer);
  const colours = palette(gain);
  for (let i = 0; i < words.length; i++) words[i] = colours[image.data[4 * i]];
  return createImageBitmap(image);
}

export function colourBar() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 256, height: 1 });
  const row = new ImageData(new Uint8ClampedArray(palette(1).buffer), 256);
  canvas.getContext("2d").putImageData(row, 0, 0);
  return canvas;
}
