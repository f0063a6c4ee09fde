// The pairs that wait to be shown, fetched and decoded ahead. The first one is on show.
const AHEAD = 3;
const EXACT = { colorSpaceConversion: "none", premultiplyAlpha: "none" };
const RETRY_MILLISECONDS = 1500;
export const SIDES = ["left", "right"];

export class Gone extends Error {}

export class Pairs {
  constructor(token, onChange) {
    Object.assign(this, { token, onChange, ready: [], count: null, last: null, failure: "", isExhausted: false, fault: null });
  }

  async fill() {
    if (this.isFilling) return;
    this.isFilling = true;
    while (!this.isClosed && !this.isExhausted && this.ready.length < AHEAD) {
      try {
        const held = this.ready.map(({ id }) => id);
        const { pair, count, last, failure } = await this.send("next", { held });
        if (this.count === null) Object.assign(this, { count, last }); // later, a vote may overtake this reply
        this.failure = failure;
        if (pair) this.add(await this.load(pair), "push");
        else if (this.ready.length) break; // the next vote asks again
        else this.isExhausted = !held.length;
        this.fault = null;
      } catch (error) {
        this.fault = error;
        this.onChange();
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
      this.onChange();
    }
    this.isFilling = false;
  }

  async vote(pair, choice, seconds) {
    try {
      const { count, last } = await this.send("vote", { id: pair.id, choice, seconds });
      Object.assign(this, { count, last });
      this.drop([pair]);
    } catch (error) {
      if (error instanceof Gone) this.drop(this.ready); // the app has been restarted
      throw error;
    } finally {
      this.fill();
    }
  }

  async undo() {
    const { pair, count, last } = await this.send("undo", { id: this.last });
    Object.assign(this, { count, last, isExhausted: false });
    if (pair) this.add(await this.load(pair), "unshift");
  }

  close() {
    this.isClosed = true;
    this.drop(this.ready);
  }

  add(pair, where) {
    // After an undo, `fill` may have fetched the same pair.
    const held = this.ready.find(({ id }) => id === pair.id);
    if (held) release(pair);
    if (held && where === "push") return;
    this.ready = this.ready.filter((other) => other !== held);
    this.ready[where](held ?? pair);
  }

  drop(pairs) {
    this.ready = this.ready.filter((pair) => !pairs.includes(pair));
    pairs.forEach(release);
  }

  // A loop comes as one picture, with its frames from top to bottom.
  async load(pair) {
    const cut = async (side) => {
      const strip = await createImageBitmap(await (await this.fetch(`${pair.id}/${side}.png`)).blob(), EXACT);
      const frame = (_, index) => createImageBitmap(strip, 0, index * pair.height, pair.width, pair.height, EXACT);
      const frames = await Promise.all(Array.from({ length: strip.height / pair.height }, frame));
      strip.close();
      return frames;
    };
    return { ...pair, loops: await Promise.all(SIDES.map(cut)) };
  }

  async send(action, message) {
    return (await this.fetch(action, { method: "POST", body: JSON.stringify(message) })).json();
  }

  async fetch(path, options) {
    const reply = await fetch(new URL(`api/blind/${this.token}/${path}`, document.baseURI), options);
    if (!reply.ok) throw reply.status === 404 ? new Gone() : new Error();
    return reply;
  }
}

function release(pair) {
  pair.loops.flat().forEach((frame) => frame.close());
}
