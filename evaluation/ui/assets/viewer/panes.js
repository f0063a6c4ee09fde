// Which pictures a state shows, and what is written above each.
import { TRUTH } from "./state.js";

const SOURCE_TITLES = { first: "First input", truth: "Truth", last: "Last input" };
const VIEWS_OF_MODES = { loop: ["picture"], slice: ["picture", "error"] };

export const frameAddress = (triplet, subject, number) => `api/frame/${triplet}/${subject}/${number}.png`;

export function offeredViews(data, state) {
  return data.views.filter((view) => VIEWS_OF_MODES[state.mode]?.includes(view.name) ?? true);
}

export function currentView(data, state) {
  return offeredViews(data, state).find((view) => view.name === state.view) ?? data.views[0];
}

export function currentGain(data, state) {
  const view = currentView(data, state);
  return view.gain && (state.gain ?? view.gain);
}

export function shownCandidates(data, state) {
  const find = (ids) => ids.flatMap((id) => data.candidates.filter((one) => one.id === id));
  const chosen = find(state.show ?? []);
  return chosen.length ? chosen : find(data.show);
}

// The two sides of a wipe or a difference; the first is also what a flip shows.
export function sides(data, state) {
  const shown = shownCandidates(data, state);
  const known = (id) => (id === TRUTH || data.candidates.some((one) => one.id === id) ? id : null);
  const a = known(state.a) ?? shown[0].id;
  const twin = data.candidates.find((one) => one.id === a)?.twin;
  const other = shown.find((one) => one.id !== a)?.id ?? TRUTH;
  return [a, known(state.b) ?? (state.view === "difference" && twin ? twin : other)];
}

// `phase` is "truth" for the hidden frame, and "first" or "last" while playing through the inputs.
export function panesOf(data, state, index, phase = "truth", holdingTruth = false) {
  const triplet = data.frames[index];
  const view = currentView(data, state);
  const gain = currentGain(data, state);
  const address = (subject, name) => `api/image/${triplet.id}/${subject}/${name}.png`;

  const numbers = { first: triplet.start, truth: triplet.frame, last: triplet.start + data.factor };
  // All the frames of a span have the same inputs, which are fetched once under its first.
  const head = data.frames[index - (triplet.frame - triplet.start - 1)];
  const owner = head?.start === triplet.start ? head.id : triplet.id;

  // The footage's own frame or, for a candidate whose inputs are others, the one that it had.
  const source = (which, one) => {
    const [title, scores] = [SOURCE_TITLES[which], `frame ${numbers[which]}`];
    if (which === "truth") return { title, scores, url: address(which, "picture") };
    if (!one?.inputs) return { title, scores, url: `api/image/${owner}/${which}/picture.png` };
    return { title, scores: `${scores}, of ${one.label}`, caveat: one.inputs, url: frameAddress(owner, one.id, numbers[which]) };
  };
  const made = (id, name = view.name) => {
    if (id === TRUTH) return { ...source(phase), title: SOURCE_TITLES.truth };
    const one = data.candidates.find((candidate) => candidate.id === id);
    const pane = { id, title: one.label, caveat: one.caveat, colour: one.colour };
    if (phase !== "truth") return { ...pane, scores: "input frame", url: source(phase, one).url };
    const scores = scoresText(data, one, index, view);
    if (view.gain && name === view.name) return { ...pane, scores, url: address(id, name), gain };
    if (name === "picture" || one.intermediates.includes(name)) return { ...pane, scores, url: address(id, name) };
    return { ...pane, scores: `has no such view: this is its picture`, url: address(id, "picture") };
  };

  const [a, b] = sides(data, state);
  if (state.mode === "slice") return [source("truth")];
  if (view.name === "inputs") {
    const one = data.candidates.find((candidate) => candidate.id === a);
    const panes = ["first", "truth", "last"].map((which) => source(which, one));
    if (state.layout === "flip") return [panes[holdingTruth ? 2 : 0]];
    return state.layout === "wipe" ? [panes[0], panes[2]] : panes;
  }
  if (view.name === "difference") {
    const [first, second] = [a, b].map((id) => made(id, "picture"));
    const difference = {
      title: "Difference",
      scores: `${first.title} against ${second.title}`,
      url: `${address(a || "truth", "error")}?against=${b || "truth"}`,
      gain,
    };
    if (state.layout === "flip") return [holdingTruth ? made(TRUTH) : difference];
    return state.layout === "wipe" ? [first, difference] : [first, second, difference];
  }
  if (state.layout === "flip") return [made(holdingTruth ? TRUTH : a)];
  if (state.layout === "wipe") return [made(a), made(holdingTruth ? TRUTH : b)];
  const shown = shownCandidates(data, state);
  const offering = shown.filter((one) => one.intermediates.includes(view.name));
  const ids = (offering.length ? offering : shown).map((one) => one.id);
  const truth = made(TRUTH);
  return [truth, ...ids.map((id) => (holdingTruth ? truth : made(id)))];
}

// A map's own metric comes first, since the end of the line may not fit.
function scoresText(data, candidate, index, view) {
  const metrics = data.metrics.toSorted((a, b) => (b.column === view.name) - (a.column === view.name));
  const parts = metrics.flatMap((metric) => {
    const value = candidate.scores[metric.column][index];
    return value === null ? [] : [`${metric.label} ${value.toFixed(metric.decimals)}`];
  });
  const time = data.factor > 2 ? [timeText(data, candidate, data.frames[index].t)] : [];
  return [...time, parts.join("   ") || "not scored"].join("   ");
}

// With the rule by which the candidate reached that time, where that is known.
export function timeText(data, candidate, t) {
  const rule = data.factor > 2 && candidate?.rules[Math.round(t * data.factor) - 1];
  return `t = ${+t.toFixed(3)}${rule ? ` (${rule})` : ""}`;
}
