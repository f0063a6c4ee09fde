// Shows HTML that the server's templates have escaped, and follows its links without a reload.
function go(address) {
  // Streamlit treats this as it treats the Back button: one rerun, on the page that is named.
  history.pushState({}, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".blocks");
  if (data.goTo) {
    if (root.once !== data.once) go(data.goTo);
    root.once = data.once;
    return;
  }
  root.innerHTML = data.html;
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
