const RETRY_MS = 3000;

/**
 * Runs `task` again and again until `signal` aborts, but not while the tab is hidden.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} task Gives the pause before the next time, in milliseconds.
 * @param {(error: unknown) => void} onError
 * @returns {() => void} A function that cuts the pause short.
 */
export function repeat(signal, task, onError) {
  let wake = () => {};
  let isDue = true;
  const hurry = () => {
    isDue = true;
    wake();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  const run = async () => {
    while (!signal.aborted) {
      isDue = false;
      const pause = document.hidden ? RETRY_MS : await task().catch(failed);
      if (isDue) continue;
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(resolve, pause);
      });
    }
  };
  /** @param {unknown} error */
  const failed = (error) => {
    if (!signal.aborted) onError(error);
    return RETRY_MS;
  };
  run();
  return hurry;
}

/**
 * Gives a fresh signal at each call, and aborts the one before.
 * @param {AbortSignal} page
 */
export function latestOnly(page) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return AbortSignal.any([page, current.signal]);
  };
}
