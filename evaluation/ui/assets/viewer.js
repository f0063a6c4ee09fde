// A component is one script, so this one only loads the viewer's modules from the app's route.
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".blocks");
  root.loading ??= import(new URL("api/assets/viewer/main.js", document.baseURI)).then(
    ({ Viewer }) => (root.viewer = new Viewer(root)),
  );
  root.loading.then((viewer) => viewer.setData(data));
  return () => root.loading.then((viewer) => viewer.close());
}
