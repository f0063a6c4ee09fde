// The frames of a loop, all decoded before it plays, in a bounded amount of memory.
import { EXACT, fetchWhenReady, reasonOf } from "./images.js";
import { countOf } from "./stretch.js";

const DECODED_AT_ONCE = 3;
const SETTLE_MS = 250; // a zoom or a pan is waited out before anything is loaded anew
const SHARP_ENOUGH = 0.9;

const bytesOf = ({ w, h, scale }) => 4 * Math.floor(w * scale) * Math.floor(h * scale);

export class Reel {
  constructor(onChange) {
    Object.assign(this, { onChange, films: new Map(), maxBytes: 400e6 });
  }

  // Whole frames if `count` of them fit. Otherwise only what is in view, no finer than the screen shows it.
  regionFor({ image, crop, scale }, count) {
    const most = this.maxBytes / 4 / count;
    if (image.width * image.height <= most) return { x: 0, y: 0, w: image.width, h: image.height, scale: 1 };
    const [wanted, affordable] = [Math.min(scale, 1), Math.sqrt(most / (crop.w * crop.h))];
    return { ...crop, scale: Math.min(wanted, affordable), isCoarse: affordable < wanted };
  }

  // `address` gives the URL of a subject's frame.
  want(stretch, subjects, stage, address) {
    const count = subjects.length * countOf(stretch);
    const [held, region] = [this.region, this.regionFor(stage, count)];
    const key = [stretch.triplet, stretch.first, stretch.last].join();
    const isSame = JSON.stringify(region) === this.wanted;
    this.wanted = JSON.stringify(region);
    if (!isSame) clearTimeout(this.timer);
    if (key !== this.key || bytesOf(held) * count > this.maxBytes) {
      this.clear();
      Object.assign(this, { key, region });
    } else if (!isSame && !covers(held, region)) {
      this.timer = setTimeout(() => {
        this.clear();
        this.onChange();
      }, SETTLE_MS);
    }
    for (const subject of this.films.keys()) if (!subjects.includes(subject)) this.drop(subject);
    for (const subject of subjects.filter((one) => !this.films.has(one))) {
      const urls = Array.from({ length: countOf(stretch) }, (_, at) => address(subject, stretch.first + at));
      this.films.set(subject, { urls, region: this.region, bitmaps: [], done: 0 });
    }
    this.loadAll();
  }

  get isLoaded() {
    return this.films.size > 0 && [...this.films.values()].every((film) => film.isOver);
  }

  get hasFailed() {
    return this.isLoaded && [...this.films.values()].every((film) => film.error);
  }

  // As `Images.get` gives it.
  entry(subject, position) {
    const { error, bitmaps = [], done, urls, isStarted, isOver } = this.films.get(subject) ?? {};
    if (error) return { error };
    const progress = urls && !isOver && { done, total: urls.length, isStarted };
    return { bitmap: bitmaps[position], progress };
  }

  clear() {
    clearTimeout(this.timer);
    for (const subject of this.films.keys()) this.drop(subject);
    this.key = null;
  }

  drop(subject) {
    const film = this.films.get(subject);
    film.isDropped = true;
    film.bitmaps.forEach((bitmap) => bitmap.close());
    this.films.delete(subject);
  }

  // One film at a time and in order, so that the server reads the footage once for each.
  async loadAll() {
    if (this.isLoading) return;
    this.isLoading = true;
    for (let film; (film = [...this.films.values()].find((one) => !one.isOver)); ) {
      film.isStarted = true;
      await this.load(film).catch((error) => (film.error = reasonOf(error)));
      film.isOver = true;
      this.onChange();
    }
    this.isLoading = false;
  }

  async load(film) {
    const decoding = [];
    for (const [position, url] of film.urls.entries()) {
      const reply = await fetchWhenReady(() => url, () => !film.isDropped, this.onChange);
      if (film.isDropped) break;
      decoding.push(this.decode(film, position, await reply.blob()));
      await decoding.at(-DECODED_AT_ONCE);
    }
    await Promise.all(decoding);
  }

  async decode(film, position, blob) {
    const { x, y, w, h, scale } = film.region;
    const [resizeWidth, resizeHeight] = [w, h].map((side) => Math.max(Math.floor(side * scale), 1));
    const resizing = scale < 1 ? { resizeWidth, resizeHeight, resizeQuality: "high" } : {};
    try {
      const bitmap = await createImageBitmap(blob, x, y, w, h, { ...EXACT, ...resizing });
      if (film.isDropped) return bitmap.close();
      film.bitmaps[position] = Object.assign(bitmap, { region: film.region });
      film.done += 1;
    } catch (error) {
      film.error = error.message;
    }
    this.onChange();
  }
}

function covers(held, wanted) {
  const within = (start, length) => held[start] <= wanted[start] && held[start] + held[length] >= wanted[start] + wanted[length];
  return within("x", "w") && within("y", "h") && held.scale >= wanted.scale * SHARP_ENOUGH;
}
