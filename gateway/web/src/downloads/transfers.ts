// The downloads of this page. They go on whichever part of the app is showing.

import { useSyncExternalStore } from "react";
import { ApiError } from "../api/client";
import { saveAs } from "../api/files";
import { checkSession } from "../api/queries";
import type { Package } from "../api/types";
import { assemble, fetchParts } from "./ranges";
import {
  dropParts,
  forget,
  keptParts,
  remember,
  sweep,
  type Transfer,
  unfinished,
} from "./storage";

// How long the browser gets to copy a finished file out of its parts.
const SAVING_MS = 5 * 60_000;

export interface Progress {
  phase: "fetching" | "checking" | "paused" | "saved";
  percent: number;
  error?: Error;
}

interface Run {
  transfer: Transfer;
  progress: Progress;
  stop: AbortController;
  ended?: Promise<void>;
}

const runs = new Map<string, Run>();
const listeners = new Set<() => void>();

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function announce() {
  for (const listener of listeners) listener();
}

function show(run: Run, change: Partial<Progress>) {
  run.progress = { ...run.progress, ...change };
  announce();
}

export function useTransfer(id: string) {
  return useSyncExternalStore(subscribe, () => runs.get(id)?.progress);
}

export function startTransfer({ id, fileName, size, sha256 }: Package, userId: string) {
  begin({ id, userId, name: fileName, size: Number(size), sha256, paused: false }, false);
}

export async function pauseTransfer(id: string) {
  const run = runs.get(id);
  if (!run) return;
  run.stop.abort();
  await remember({ ...run.transfer, paused: true });
  show(run, { phase: "paused" });
}

export async function discardTransfer(id: string) {
  const run = runs.get(id);
  runs.delete(id);
  announce();
  run?.stop.abort();
  await run?.ended;
  await forget(id);
  await dropParts(id);
}

/** Leaves nothing of anybody's data in this browser. */
export async function discardTransfers() {
  const ids = [...runs.keys(), ...(await unfinished()).map(({ id }) => id)];
  await Promise.all(ids.map(discardTransfer));
  await sweep();
}

/** Goes on with what this user left unfinished, and discards what others did. */
export async function resumeTransfers(userId: string) {
  for (const transfer of await unfinished()) {
    const { id, size, paused } = transfer;
    if (transfer.userId !== userId) await discardTransfer(id);
    else if (!paused && (!runs.has(id) || runs.get(id)?.progress.error)) begin(transfer, true);
    else if (!runs.has(id)) {
      const bytes = [...(await keptParts(id)).values()].reduce((sum, part) => sum + part.size, 0);
      const progress = { phase: "paused", percent: percentOf(bytes, size) } as const;
      runs.set(id, { transfer, progress, stop: new AbortController() });
      announce();
    }
  }
}

function percentOf(bytes: number, size: number) {
  return Math.floor((100 * bytes) / size);
}

function begin(transfer: Transfer, resumed: boolean) {
  const before = runs.get(transfer.id);
  const percent = before?.progress.phase === "paused" ? before.progress.percent : 0;
  const run: Run = {
    transfer,
    progress: { phase: "fetching", percent },
    stop: new AbortController(),
  };
  runs.set(transfer.id, run);
  announce();
  run.ended = (async () => {
    await before?.ended;
    if (!resumed) await remember(transfer);
    await inOneTab(run, async () => {
      // Another tab may have finished it while this one waited.
      if (resumed && !(await unfinished()).some(({ id }) => id === transfer.id))
        runs.delete(transfer.id);
      else await download(run);
      announce();
    });
  })().catch((error) => fail(run, error));
}

/** Pages without TLS have no locks. Two tabs may then fetch the same part, which does no harm. */
function inOneTab({ transfer, stop }: Run, work: () => Promise<void>) {
  return (
    navigator.locks?.request(`transfer-${transfer.id}`, { signal: stop.signal }, work) ?? work()
  );
}

async function download(run: Run) {
  const { transfer, stop } = run;
  await fetchParts(transfer, stop.signal, (bytes) => {
    const percent = percentOf(bytes, transfer.size);
    if (percent !== run.progress.percent && !stop.signal.aborted) show(run, { percent });
  });
  stop.signal.throwIfAborted();
  show(run, { phase: "checking" });
  const file = await assemble(transfer);
  stop.signal.throwIfAborted();
  const url = URL.createObjectURL(file);
  saveAs(url, transfer.name);
  await forget(transfer.id);
  show(run, { phase: "saved" });
  setTimeout(() => {
    URL.revokeObjectURL(url);
    void sweep();
  }, SAVING_MS);
}

async function fail(run: Run, error: Error) {
  if (run.stop.signal.aborted) return;
  const status = error instanceof ApiError ? error.status : 0;
  // The package has expired or was deleted, so its parts can never be completed.
  if (status === 400 || status === 404) {
    await forget(run.transfer.id);
    await dropParts(run.transfer.id);
  }
  checkSession(error);
  show(run, { phase: "paused", error, ...(run.progress.phase === "checking" && { percent: 0 }) });
}

void sweep();
addEventListener("online", () => {
  for (const { transfer, progress } of runs.values()) if (progress.error) begin(transfer, false);
});
