import {
  keepPreviousData,
  MutationCache,
  QueryCache,
  QueryClient,
  useQuery,
} from "@tanstack/react-query";
import { useState } from "react";
import { ApiError, api, reply } from "./client";
import { isActive } from "./states";
import type { Package, Task } from "./types";

export const POLL_MS = 2000;
export const SESSION = ["session"];

export function checkSession(error: Error) {
  if (error instanceof ApiError && error.status === 401) {
    void queries.invalidateQueries({ queryKey: SESSION });
  }
}

// The library pauses polling while the tab is hidden.
export const queries: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError: checkSession }),
  mutationCache: new MutationCache({ onError: checkSession }),
  defaultOptions: {
    queries: {
      networkMode: "always",
      refetchOnReconnect: true,
      retryDelay: 400,
      retry: (failures, error) => failures < 2 && error instanceof ApiError && error.isTransient,
    },
    mutations: { networkMode: "always" },
  },
});

/** The first polls come sooner, since small work ends at once. */
export function soonThenSteadily(polls: number) {
  return Math.min(250 * 2 ** polls, POLL_MS);
}

/** For one task or package. */
export function whileActive({
  state,
}: {
  state: { data?: Task | Package; dataUpdateCount: number };
}) {
  return state.data && isActive(state.data) ? soonThenSteadily(state.dataUpdateCount) : false;
}

/** Reload what is on the screen. Queries that say `static` are left alone. */
export function refresh() {
  return queries.invalidateQueries();
}

export interface Pages {
  number: number;
  previous?: () => void;
  next?: () => void;
}

/** A place in a list. It goes back to the first page when `key` changes, and at no other time. */
export function usePageTokens(key: readonly unknown[]) {
  const list = JSON.stringify(key);
  const [place, setPlace] = useState({ list, tokens: [] as string[] });
  if (place.list !== list) setPlace({ list, tokens: [] });
  const tokens = place.list === list ? place.tokens : [];
  const pagesBefore = (following: string | undefined): Pages => ({
    number: tokens.length + 1,
    previous: tokens.length ? () => setPlace({ list, tokens: tokens.slice(0, -1) }) : undefined,
    next: following ? () => setPlace({ list, tokens: [...tokens, following] }) : undefined,
  });
  return { token: tokens.at(-1) ?? "", pagesBefore };
}

/** One page of a list. */
export function usePaged<Page extends { nextPageToken: string }>(
  key: readonly unknown[],
  load: (pageToken: string) => Promise<Page>,
  options: { pollWhile?: (page: Page) => boolean; unchanging?: boolean } = {},
) {
  const { token, pagesBefore } = usePageTokens(key);
  const query = useQuery({
    queryKey: [...key, token],
    queryFn: () => load(token),
    placeholderData: keepPreviousData,
    staleTime: options.unchanging ? "static" : 0,
    gcTime: options.unchanging ? 0 : undefined,
    refetchInterval: ({ state }) =>
      state.data && options.pollWhile?.(state.data) ? POLL_MS : false,
  });
  return { query, pages: pagesBefore(query.isPlaceholderData ? "" : query.data?.nextPageToken) };
}

export function useKinds() {
  return useQuery({
    queryKey: ["kinds"],
    queryFn: async () =>
      (await reply(api.GET("/kinds", { params: { query: { pageSize: 1000 } } }))).kinds,
    staleTime: "static",
  });
}
