// What the user has chosen, and its form in the address bar.
const NUMBERS = ["frame", "zoom", "x", "y", "gain", "split", "a", "b", "length"];
const WORDS = ["mode", "layout", "view"];
export const MODES = { frame: "Frame", loop: "Loop", slice: "Slice" };
export const LENGTHS = [13, 25, 49, 97, 193];
export const LAYOUTS = { grid: "Grid", wipe: "Wipe", flip: "Flip" };
export const TRUTH = 0; // where a choice is between candidates, whose ids start at 1, and the truth

export const DEFAULTS = Object.freeze({
  mode: "frame",
  layout: "grid",
  view: "picture",
  show: null, // candidate ids; null lets the page choose
  a: null, // the left of a wipe, the one shown in a flip, the first of a difference
  b: null,
  frame: null,
  zoom: null, // CSS pixels per image pixel; null fits the pane
  x: null, // the image point at the middle of each pane
  y: null,
  gain: null,
  split: 0.5,
  length: 25, // the most frames in a loop or a slice
  line: null, // of the slice; null is across the middle
});

export function readAddress() {
  const query = new URLSearchParams(location.search);
  const state = { ...DEFAULTS };
  for (const name of NUMBERS) {
    const value = Number.parseFloat(query.get(name));
    if (Number.isFinite(value)) state[name] = value;
  }
  for (const name of WORDS) state[name] = query.get(name) ?? state[name];
  if (query.has("show")) state.show = query.get("show").split("-").map(Number);
  if (/^\d+(-\d+){3}$/.test(query.get("line"))) state.line = query.get("line").split("-").map(Number);
  if (!LENGTHS.includes(state.length)) state.length = DEFAULTS.length;
  if (!Object.hasOwn(MODES, state.mode)) state.mode = DEFAULTS.mode;
  if (!Object.hasOwn(LAYOUTS, state.layout)) state.layout = DEFAULTS.layout;
  for (const name of ["zoom", "gain"]) if (!(state[name] > 0)) state[name] = null;
  return state;
}

export function sequenceInAddress() {
  return Number(new URLSearchParams(location.search).get("sequence"));
}

// Streamlit treats this as it treats the Back button: one rerun, with the new address.
export function askForSequence(state, pinned) {
  writeAddress({ ...state, frame: null }, pinned);
  dispatchEvent(Object.assign(new PopStateEvent("popstate"), { fromViewer: true }));
}

// `pinned` spells out the run and the sequence, which the page may have chosen by default.
export function writeAddress(state, pinned) {
  const query = new URLSearchParams(location.search);
  for (const [name, values] of Object.entries(pinned)) {
    query.delete(name);
    for (const value of values) query.append(name, value);
  }
  for (const [name, value] of Object.entries(state)) {
    if (value === DEFAULTS[name]) query.delete(name);
    else if (Array.isArray(value)) query.set(name, value.join("-"));
    else query.set(name, typeof value === "number" ? +value.toFixed(4) : value);
  }
  history.replaceState(history.state, "", `?${query}`);
}
