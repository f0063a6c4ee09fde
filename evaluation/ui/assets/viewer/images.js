// Decoded frames, in a cache of bounded size. A frame that the server must remake is asked for again.
import { colourise } from "./colour.js";

const MAX_BYTES = 900e6;
export const EXACT = { colorSpaceConversion: "none", premultiplyAlpha: "none" };

export async function fetchWhenReady(url, stillWanted, onWait) {
  for (;;) {
    const reply = await fetch(new URL(url(), document.baseURI));
    if (reply.status === 200) return reply;
    if (!reply.ok) throw new Error(await reply.text());
    if (reply.status === 202) onWait(await reply.json());
    if (!stillWanted(reply.status)) return null;
  }
}

export const reasonOf = (error) => (error instanceof TypeError ? "The app does not answer." : error.message);

export class Images {
  constructor(onChange) {
    this.onChange = onChange;
    this.entries = new Map(); // oldest use first
    this.needed = new Set();
    this.ahead = new Set();
    this.notCached = new Set();
  }

  // `now` is on screen, or about to be played. `soon` is fetched only if that costs no inference.
  // Each source is {url, gain}; a gain means a grey image that is to be coloured.
  want(now, soon) {
    this.needed = new Set(now.map((source) => source.url));
    this.ahead = new Set(soon.map((source) => source.url));
    now.forEach((source) => this.load(source));
    if (!now.every((source) => this.isSettled(source))) return;
    soon.filter(({ url }) => !this.notCached.has(url)).forEach((source) => this.load(source));
  }

  get({ url }) {
    return this.entries.get(url) ?? {};
  }

  isSettled(source) {
    const entry = this.get(source);
    return Boolean(entry.error || (entry.bitmap && entry.gain === source.gain));
  }

  // How many images of this size the cache can hold, error views counting twice.
  capacity(width, height) {
    return Math.floor(MAX_BYTES / (width * height * 8));
  }

  forgetErrors() {
    for (const [url, entry] of this.entries) if (entry.error) this.entries.delete(url);
    this.notCached.clear();
  }

  async load(source) {
    const { url, gain } = source;
    const entry = this.entries.get(url) ?? {};
    this.entries.delete(url);
    this.entries.set(url, entry);
    if (entry.busy || this.isSettled(source)) return;
    entry.busy = true;
    try {
      entry.raw ??= await this.fetch(url, entry);
      if (entry.raw) {
        const bitmap = gain ? await colourise(entry.raw, gain) : entry.raw;
        if (entry.bitmap !== entry.raw) entry.bitmap?.close();
        Object.assign(entry, { bitmap, gain });
      } else {
        this.entries.delete(url);
      }
    } catch (error) {
      entry.error = reasonOf(error);
    }
    entry.busy = false;
    this.trim();
    if (this.needed.has(url)) this.onChange();
  }

  async fetch(url, entry) {
    const address = () => (this.needed.has(url) ? url : `${url}${url.includes("?") ? "&" : "?"}cached`);
    const stillWanted = (status) => {
      if (status === 204) this.notCached.add(url);
      return this.needed.has(url) || (status === 202 && this.ahead.has(url));
    };
    const reply = await fetchWhenReady(address, stillWanted, (waiting) => {
      entry.waiting = waiting;
      if (this.needed.has(url)) this.onChange();
    });
    return reply && createImageBitmap(await reply.blob(), EXACT);
  }

  trim() {
    const size = ({ raw, gain }) => (raw ? raw.width * raw.height * (gain ? 8 : 4) : 0);
    let total = [...this.entries.values()].reduce((sum, entry) => sum + size(entry), 0);
    for (const [url, entry] of this.entries) {
      if (total <= MAX_BYTES) return;
      if (entry.busy || this.needed.has(url)) continue;
      total -= size(entry);
      entry.raw?.close();
      entry.bitmap?.close();
      this.entries.delete(url);
    }
  }
}
