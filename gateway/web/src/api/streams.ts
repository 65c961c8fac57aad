// The `:watch` routes. Not `EventSource`, which never says why it was refused.

import { useDocumentVisibility } from "@mantine/hooks";
import { useEffect, useEffectEvent, useState } from "react";
import { ApiError, send, statedError } from "./client";
import { checkSession } from "./queries";

// The gateway writes at least every 15 s, so a longer silence is a dead connection.
const SILENCE_MS = 40_000;
const FIRST_DELAY_MS = 250;
const LONGEST_DELAY_MS = 5000;
// A watch ends when a server drains or rights change. That is no news unless it stays away.
const QUIET_FAILURES = 2;
// Too many watches, and a call that a service dropped.
const PASSING = [429, 499];

/**
 * The latest message of an endless watch, in the form of a query. It holds one connection, and
 * none while the tab is hidden. `first` marks a message before which others may have been missed.
 */
export function useWatch<Message>(
  url: string,
  onMessage?: (message: Message, first: boolean) => void,
) {
  const [latest, setLatest] = useState<{ url: string; data: Message }>();
  const [error, setError] = useState<Error | null>(null);
  const [live, setLive] = useState(false);
  const [attempt, setAttempt] = useState(0);
  const visible = useDocumentVisibility() === "visible";
  const receive = useEffectEvent((data: Message, first: boolean) => {
    setLatest({ url, data });
    setError(null);
    setLive(true);
    onMessage?.(data, first);
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: a new attempt starts it again
  useEffect(() => {
    if (!visible || document.visibilityState === "hidden") return;
    const leaving = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    let failures = 0;
    const connect = async () => {
      try {
        await read<Message>(url, leaving.signal, (message, first) => {
          failures = 0;
          receive(message, first);
        });
      } catch (thrown) {
        if (leaving.signal.aborted) return;
        const error = thrown instanceof ApiError ? thrown : new ApiError(String(thrown), 0);
        setLive(false);
        if (error.isTransient || PASSING.includes(error.status)) {
          const delay = Math.min(FIRST_DELAY_MS * 2 ** failures, LONGEST_DELAY_MS);
          timer = setTimeout(connect, delay * (0.5 + Math.random() / 2));
          if (++failures > QUIET_FAILURES) setError(error);
        } else {
          setLatest(undefined);
          setError(error);
          checkSession(error);
        }
      }
    };
    void connect();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [url, visible, attempt]);
  return {
    data: latest?.data,
    /** The data is still that of an earlier URL. */
    isPlaceholderData: latest?.url !== url,
    error,
    live,
    refetch: () => setAttempt(attempt + 1),
  };
}

/** It ends only by throwing. */
async function read<Message>(
  url: string,
  leaving: AbortSignal,
  deliver: (message: Message, first: boolean) => void,
): Promise<never> {
  const connection = new AbortController();
  const close = () => connection.abort();
  leaving.addEventListener("abort", close, { signal: connection.signal });
  let watchdog = setTimeout(close, SILENCE_MS);
  try {
    // A browser may make a request wait for another of the same URL that it hopes to cache.
    const { body } = await send(new Request(url, { signal: connection.signal, cache: "no-store" }));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    let first = true;
    for (;;) {
      const text = (await reader?.read())?.value;
      if (text === undefined || leaving.aborted) throw new ApiError("the stream ended", 0);
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENCE_MS);
      const events = (rest + text).split("\n\n");
      rest = events.pop() ?? "";
      for (const event of events) {
        const data = event.split("\n").find((line) => line.startsWith("data:"));
        if (!data) continue;
        const json = data.slice("data:".length);
        if (event.startsWith("event: error")) throw statedError(json);
        deliver(JSON.parse(json), first);
        first = false;
      }
    }
  } finally {
    clearTimeout(watchdog);
    close();
  }
}
