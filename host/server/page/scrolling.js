// Back and a reload come to the place where the reader was, once the view has grown that long.

const PATIENCE_MS = 5000;

history.scrollRestoration = "manual";
let restoring = new AbortController();
restoring.abort();

/** Each step in the history has a key, under which its place is kept. */
function keyOfStep() {
  if (!history.state?.key) history.replaceState({ key: `place ${Math.random()}` }, "");
  return history.state.key;
}

addEventListener("scroll", () => {
  if (restoring.signal.aborted) sessionStorage.setItem(keyOfStep(), String(scrollY));
});

export function restorePlace() {
  restoring.abort();
  restoring = new AbortController();
  const own = restoring;
  const wanted = Number(sessionStorage.getItem(keyOfStep()) ?? 0);
  const watcher = new ResizeObserver(() => {
    scrollTo(0, wanted);
    if (scrollY >= wanted - 1) own.abort();
  });
  watcher.observe(document.body);
  own.signal.onabort = () => watcher.disconnect();
  setTimeout(() => own.abort(), PATIENCE_MS);
  for (const kind of ["wheel", "touchstart", "keydown"]) {
    addEventListener(kind, () => own.abort(), { signal: own.signal });
  }
}
