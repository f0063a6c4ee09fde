// The mouse on the stage: drag to pan or to move the wipe, wheel to zoom, hover to read pixels.
// In a slice the main button takes the line, and the others pan.
import { clamp } from "./stage.js";

const HANDLE_REACH = 12;
const WHEEL_STEP = 40; // a touchpad sends many small turns

export function listenToPointer(viewer, stage) {
  const { canvas } = stage;
  const at = (event) => ({ x: event.offsetX * stage.ratio, y: event.offsetY * stage.ratio });
  const isOnHandle = (point) => stage.isWipe && Math.abs(point.x - stage.split) < HANDLE_REACH * stage.ratio;
  let drag = null;
  let turned = 0;

  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { from: at(event), centre: stage.centre, splits: isOnHandle(at(event)) };
    if (viewer.state.mode === "slice" && event.button === 0) drag.movesLine = viewer.slices.grab(drag.from);
    viewer.selected = stage.locate(drag.from)?.pane ?? viewer.selected;
    viewer.render();
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    drag = null;
    canvas.className = "";
  };
  canvas.onpointermove = (event) => {
    const point = (viewer.pointer = at(event));
    if (drag?.movesLine) return drag.movesLine(point);
    canvas.className = (drag ? drag.splits : isOnHandle(point)) ? "splitting" : drag ? "panning" : "";
    if (drag?.splits) return viewer.change({ split: clamp(point.x / stage.rectangles[0].w, 0, 1) });
    if (!drag || viewer.state.zoom === null) return viewer.render();
    const moved = (axis) => drag.centre[axis] - (point[axis] - drag.from[axis]) / stage.scale;
    viewer.change({ x: moved("x"), y: moved("y") });
  };
  canvas.oncontextmenu = () => viewer.state.mode !== "slice";
  canvas.onpointerleave = () => {
    viewer.pointer = null;
    viewer.render();
  };
  const onWheel = (event) => {
    event.preventDefault();
    turned += event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
    if (Math.abs(turned) < WHEEL_STEP) return;
    viewer.zoom(-Math.sign(turned), stage.locate(at(event)));
    turned = 0;
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}
