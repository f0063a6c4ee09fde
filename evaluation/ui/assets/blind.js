// A component is one script, so this one only loads the blind test's modules from the app's route.
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".blocks");
  const loading = import(new URL("api/assets/blind/booth.js", document.baseURI));
  loading.then(({ Booth }) => {
    if (root.booth?.token === data.token) return;
    root.booth?.close();
    root.booth = new Booth(root, data);
  });
}
