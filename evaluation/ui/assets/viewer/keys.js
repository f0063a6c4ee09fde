// The keys, in the order of the help overlay: [shown as, meaning, {key: action}].
const digits = Object.fromEntries([..."123456789"].map((digit) => [digit, (v) => v.choose(digit - 1)]));
const back = (v) => v.step(-1);
const forth = (v) => v.step(1);
const help = (v) => v.toggleHelp();

export const KEYS = [
  ["← →", "Previous, next frame (also A, D)", { ArrowLeft: back, ArrowRight: forth, a: back, d: forth }],
  ["Space", "Play or pause", { " ": (v) => v.togglePlay() }],
  ["Home End", "First, last frame", { Home: (v) => v.goTo(0), End: (v) => v.goTo(Infinity) }],
  ["PgUp PgDn", "Previous, next sequence", { PageUp: (v) => v.stepSequence(-1), PageDown: (v) => v.stepSequence(1) }],
  ["P", "Loop, or back to the frame", { p: (v) => v.toggleMode("loop") }],
  ["X", "Slice through time, or back", { x: (v) => v.toggleMode("slice") }],
  ["← ↑ → ↓", "Slice: move the line; with Shift, finely", {}],
  [", . [ ]", "Slice: turn, shorten, lengthen the line", {}],
  ["L", "Next layout", { l: (v) => v.nextLayout() }],
  ["1 … 9", "Flip to that candidate", digits],
  ["Shift", "Hold for the truth (also T)", {}],
  ["0", "Error, or back to the picture", { 0: (v) => v.toggleError() }],
  ["V", "Next view; with Shift, previous", { v: (v) => v.nextView(1), V: (v) => v.nextView(-1) }],
  ["E", "More gain; with Shift, less", { e: (v) => v.amplify(2), E: (v) => v.amplify(0.5) }],
  ["S", "Swap the two sides", { s: (v) => v.swap() }],
  ["+ −", "Zoom (also the wheel); drag to pan", { "+": (v) => v.zoom(1), "=": (v) => v.zoom(1), "-": (v) => v.zoom(-1) }],
  ["F", "Fit", { f: (v) => v.fit() }],
  ["O", "One image pixel per screen pixel", { o: (v) => v.actualSize() }],
  ["Z", "Magnifier", { z: (v) => v.toggleMagnifier() }],
  ["W", "Worst region; with Shift, most different", { w: (v) => v.findWorst(false), W: (v) => v.findWorst(true) }],
  ["R", "Reset the view", { r: (v) => v.reset() }],
  ["? H", "This help", { "?": help, h: help, Escape: (v) => v.toggleHelp(false) }],
];
const ACTIONS = Object.assign({}, ...KEYS.map(([, , actions]) => actions));

const nudge = (dx, dy) => (v, event) => v.slices.nudge(dx, dy, event.shiftKey);
const reshape = (turns, stretch) => (v) => v.slices.reshape(turns, stretch);
const SLICE_ACTIONS = {
  ArrowLeft: nudge(-1, 0),
  ArrowRight: nudge(1, 0),
  ArrowUp: nudge(0, -1),
  ArrowDown: nudge(0, 1),
  ",": reshape(-1, 1),
  ".": reshape(1, 1),
  "[": reshape(0, 0.8),
  "]": reshape(0, 1.25),
};

// On the window, so that no click is needed first, and before Streamlit's own R and C.
export function listenToKeys(viewer, signal) {
  const holds = (event) => event.key === "Shift" || event.key.toLowerCase() === "t";
  // A button that was clicked has the focus, but Space is for it only if Tab led there.
  // `:focus-visible` cannot tell the two apart, since the key itself turns it on.
  let clicked = [];
  addEventListener("pointerdown", (event) => (clicked = event.composedPath()), { capture: true, signal });
  const onDown = (event) => {
    const [target] = event.composedPath();
    if (event.key === "Tab") clicked = [];
    const isTyping = target.matches?.("input, textarea, select, [role=listbox], [role=dialog] *");
    const pressesButton = event.key === " " && target.matches?.("button") && !clicked.includes(target);
    if (isTyping || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
    if (holds(event)) return viewer.hold(true);
    const own = viewer.state.mode === "slice" ? SLICE_ACTIONS[event.key] : null;
    const action = own ?? ACTIONS[event.key] ?? ACTIONS[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === " ") target.blur?.(); // or some browsers press the button as the key comes up
    action(viewer, event);
  };
  addEventListener("keydown", onDown, { capture: true, signal });
  addEventListener("keyup", (event) => holds(event) && viewer.hold(false), { capture: true, signal });
  addEventListener("blur", () => viewer.hold(false), { signal });
}
