// Shows HTML that the server's templates have escaped, and follows its links without a reload.
const { pushState } = History.prototype;

// When a reply for a page that has just been left comes late, Streamlit would add that page to the
// history again. Only `go` changes the page, so Streamlit may change nothing but the query.
history.pushState = (state, title, address) => {
  if (new URL(address, location).pathname === location.pathname) pushState.call(history, state, title, address);
};

function go(address) {
  // Streamlit treats this as it treats the Back button: one rerun, on the page that is named.
  pushState.call(history, {}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

// The server answers 202 while it makes a picture. The rest of the page does not wait.
async function fill(image) {
  while (image.isConnected) {
    const response = await fetch(image.dataset.later);
    if (response.status === 202) continue; // the server has already waited a moment
    if (!response.ok) {
      const caption = image.closest(".leaders").querySelector(".caption");
      caption.textContent = `There is no picture: ${await response.text()}`;
      return;
    }
    image.onload = () => URL.revokeObjectURL(image.src);
    image.src = URL.createObjectURL(await response.blob());
    return;
  }
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".blocks");
  if (data.goTo) {
    if (root.once !== data.once) go(data.goTo);
    root.once = data.once;
    return;
  }
  if (root.shown === data.html) return;
  const loaded = new Map([...root.querySelectorAll("img[data-later][src]")].map((image) => [image.dataset.later, image]));
  root.innerHTML = root.shown = data.html;
  for (const image of root.querySelectorAll("img[data-later]")) {
    if (loaded.has(image.dataset.later)) image.replaceWith(loaded.get(image.dataset.later));
    else fill(image).catch(() => {}); // the app has stopped, which Streamlit reports
  }
  root.onclick = (event) => {
    const link = event.target.closest("a[data-page]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.pathname !== location.pathname) {
      document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
    }
    go(link.href);
  };
}
