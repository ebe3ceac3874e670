// One write at a time. A decision moves the page's buttons, so the second half of a double click must reach none.

import { useEffect, useState } from "preact/hooks";

const DOUBLE_CLICK_MS = 500;
const pause = (ms: number) => new Promise((done) => setTimeout(done, ms));

let busy = false;
const watchers = new Set<(busy: boolean) => void>();

function setBusy(now: boolean) {
  busy = now;
  for (const tell of watchers) tell(now);
}

export function useBusy(): boolean {
  const [seen, setSeen] = useState(busy);
  useEffect(() => {
    watchers.add(setSeen);
    setSeen(busy);
    return () => void watchers.delete(setSeen);
  }, []);
  return seen;
}

/** Does nothing while an earlier write is under way, or has only just ended. */
export async function inTurn(write: () => Promise<void>): Promise<void> {
  if (busy) return;
  setBusy(true);
  try {
    await write();
  } catch (refusal) {
    setBusy(false);
    throw refusal;
  }
  pause(DOUBLE_CLICK_MS).then(() => setBusy(false));
}
