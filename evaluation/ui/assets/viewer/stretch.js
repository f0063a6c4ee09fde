// The consecutive frames that a loop or a slice is made of. The server chooses them.
import { fetchWhenReady, reasonOf } from "./images.js";
import { shownCandidates, sides } from "./panes.js";
import { TRUTH } from "./state.js";

export class Stretch {
  constructor(onChange) {
    this.onChange = onChange;
  }

  // Sets `value` to {first, last, factor, note}, or `error`, once the server has answered.
  follow(data, state, index) {
    const ids = shownCandidates(data, state).map((one) => one.id);
    if (state.mode === "loop" && state.layout !== "grid") ids.push(...sides(data, state));
    this.subjects = ["truth", ...new Set(ids.filter((id) => id !== TRUTH))];
    const scored = data.candidates.filter((one) => ids.includes(one.id) && isScored(one, index));
    const query = new URLSearchParams([["length", state.length], ...scored.map((one) => ["subject", one.id])]);
    const triplet = data.frames[index].id;
    const url = `api/stretch/${triplet}?${query}`;
    if (url !== this.url) this.ask(url, triplet);
  }

  forget() {
    this.url = this.value = this.error = null;
  }

  async ask(url, triplet) {
    this.forget();
    this.url = url;
    const answer = await fetchWhenReady(() => url)
      .then(async (reply) => ({ value: { ...(await reply.json()), triplet } }))
      .catch((error) => ({ error: reasonOf(error) }));
    if (this.url !== url) return;
    Object.assign(this, answer);
    this.onChange();
  }
}

export const isScored = (candidate, index) => Object.values(candidate.scores).some((scores) => scores[index] !== null);
export const countOf = ({ first, last }) => last - first + 1;
export const timeOf = ({ first, factor }, number) => ((number - first) % factor) / factor;
