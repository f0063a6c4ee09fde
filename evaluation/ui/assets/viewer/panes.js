// Which pictures a state shows, and what is written above each.
import { TRUTH } from "./state.js";

const SOURCE_TITLES = { first: "First input", truth: "Truth", last: "Last input" };
const PHASE_OFFSETS = { first: -1, truth: 0, last: 1 };

export function currentView(data, state) {
  return data.views.find((view) => view.name === state.view) ?? data.views[0];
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

  const source = (which) => ({
    title: SOURCE_TITLES[which],
    scores: `frame ${triplet.frame + PHASE_OFFSETS[which]}`,
    url: address(which, "picture"),
  });
  const made = (id, name = view.name) => {
    if (id === TRUTH) return { ...source(phase), title: SOURCE_TITLES.truth };
    const one = data.candidates.find((candidate) => candidate.id === id);
    const pane = { id, title: one.label, caveat: one.caveat, colour: one.colour };
    if (phase !== "truth") return { ...pane, scores: "input frame", url: address(phase, "picture") };
    const scores = scoresText(data, one, index);
    if (view.gain && name === view.name) return { ...pane, scores, url: address(id, name), gain };
    if (name === "picture" || one.intermediates.includes(name)) return { ...pane, scores, url: address(id, name) };
    return { ...pane, scores: `has no such view: this is its picture`, url: address(id, "picture") };
  };

  const [a, b] = sides(data, state);
  if (view.name === "inputs") {
    const panes = ["first", "truth", "last"].map(source);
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

function scoresText(data, candidate, index) {
  const parts = data.metrics.flatMap((metric) => {
    const value = candidate.scores[metric.column][index];
    return value === null ? [] : [`${metric.label} ${value.toFixed(metric.decimals)}`];
  });
  return parts.join("   ") || "not scored";
}
