// Two videos in step. The result leads and has the sound; the original follows its clock.
const MARKUP = `
<div class="sides">
  <figure><figcaption></figcaption><video muted playsinline preload="auto"></video></figure>
  <figure><figcaption></figcaption><video playsinline preload="auto"></video></figure>
</div>
<p class="message error" hidden>This browser cannot play the video. Download it instead.</p>
<div class="controls">
  <button class="play">Play</button>
  <button class="back" title="One frame back (left arrow)" aria-label="One frame back">‹</button>
  <button class="on" title="One frame on (right arrow)" aria-label="One frame on">›</button>
  <input type="range" min="0" step="any" value="0" aria-label="Position">
  <output></output>
  <select aria-label="Speed">
    <option value="1">1×</option><option value="0.5">½×</option>
    <option value="0.25">¼×</option><option value="0.125">⅛×</option>
  </select>
  <label><input type="checkbox" checked> Sound</label>
  <button class="full">Full screen</button>
  <a class="download">Download</a>
</div>`;
const JUMP_SECONDS = 0.3;
const LEAST_LAG_SECONDS = 0.004;

function build(root, data) {
  root.innerHTML = MARKUP;
  root.tabIndex = 0;
  const find = (selector) => root.querySelector(selector);
  const [before, after] = root.querySelectorAll("video");
  const both = [before, after];
  const slider = find("[type=range]");
  const step = 1 / data.after_fps;
  const rate = (fps) => `${Number(fps.toFixed(3))} fps`;
  before.previousSibling.textContent = `Before · ${rate(data.before_fps)}`;
  after.previousSibling.textContent = `After · ${rate(data.after_fps)}`;
  before.src = data.before;
  after.src = data.after;
  Object.assign(find(".download"), { href: data.after, download: data.name });

  const seek = (time) => both.forEach((video) => (video.currentTime = time));
  // To the middle of a frame: at its edge, rounding could put the two videos on different sides.
  const settle = (frames) => {
    both.forEach((video) => video.pause());
    const frame = Math.floor(after.currentTime / step) + frames;
    const last = Math.round(after.duration / step) - 1;
    if (last >= 0) seek((Math.max(0, Math.min(frame, last)) + 0.5) * step);
  };
  const play = () => both.forEach((video) => video.play().catch(() => {}));
  const toggle = () => (after.paused ? play() : settle(0));

  function follow() {
    if (!after.isConnected) return;
    const lag = after.currentTime - before.currentTime;
    if (!after.paused && !before.seeking && !after.seeking) {
      if (Math.abs(lag) > JUMP_SECONDS) before.currentTime = after.currentTime;
      // A seek would stutter, so a small lag is made up by speed.
      const push = Math.abs(lag) < Math.max(step / 4, LEAST_LAG_SECONDS) ? 0 : Math.max(-0.25, Math.min(8 * lag, 0.25));
      before.playbackRate = after.playbackRate * (1 + push);
    }
    slider.value = after.currentTime;
    find("output").value = `${after.currentTime.toFixed(2)} s`;
    requestAnimationFrame(follow);
  }

  after.onloadedmetadata = () => (slider.max = after.duration);
  after.onplay = after.onpause = () => (find(".play").textContent = after.paused ? "Play" : "Pause");
  after.onended = () => {
    seek(0);
    play();
  };
  for (const video of both) {
    video.onclick = toggle;
    video.onerror = () => (find(".error").hidden = false);
  }
  find(".play").onclick = toggle;
  find(".back").onclick = () => settle(-1);
  find(".on").onclick = () => settle(1);
  find(".full").onclick = () =>
    document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen();
  slider.oninput = () => seek(Number(slider.value));
  find("select").onchange = ({ target }) => both.forEach((v) => (v.playbackRate = target.value));
  find("[type=checkbox]").onchange = ({ target }) => (after.muted = !target.checked);
  // After a click with the mouse, Space is for the video and not for that button.
  root.onclick = ({ detail, target }) => detail && target.closest("button") && root.focus({ preventScroll: true });
  root.onkeydown = (event) => {
    const frames = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (frames) settle(frames);
    else if (event.key === " " && event.target === root) toggle();
    else return;
    event.preventDefault();
  };
  follow();
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".blocks");
  if (root.shown !== data.after) build(root, data);
  root.shown = data.after;
}
