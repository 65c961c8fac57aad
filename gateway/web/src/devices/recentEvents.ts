import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, reply } from "../api/client";
import type { DeviceEvent } from "../api/types";
import { ofDevice } from "./routes";

export type RecentEvents = ReturnType<typeof useRecentEvents>;

/**
 * A device's `most` newest events, newest first: those that are stored, and those given to `add`.
 * The stored ones load once the watch has begun, and again for each later `connection`, so that
 * none falls between the two. No `types` means all.
 */
export function useRecentEvents(id: string, types: string[], most: number, connection: number) {
  const stored = useQuery({
    queryKey: ["device-events", id, types, connection],
    queryFn: () =>
      reply(
        api.GET("/devices/{id}/events", ofDevice(id, { types, newestFirst: true, pageSize: most })),
      ),
    enabled: connection > 0,
    placeholderData: keepPreviousData,
    staleTime: "static",
    gcTime: 0,
  });
  const [watched, setWatched] = useState<DeviceEvent[]>([]);
  const data = useMemo(
    () => stored.data && newest([...stored.data.events, ...watched], types, most),
    [stored.data, watched, types, most],
  );
  return {
    data,
    error: stored.error,
    refetch: stored.refetch,
    add: (events: DeviceEvent[]) => setWatched((old) => newest([...old, ...events], types, most)),
  };
}

export function eventKey({ messageId, position }: DeviceEvent) {
  return `${messageId}/${position}`;
}

export function timeOf(event: DeviceEvent) {
  return Date.parse(event.time ?? "");
}

function newest(events: DeviceEvent[], types: string[], most: number) {
  const wanted = events.filter(({ type }) => !types.length || types.includes(type));
  return [...new Map(wanted.map((event) => [eventKey(event), event])).values()]
    .sort(
      (a, b) =>
        timeOf(b) - timeOf(a) ||
        Number(b.messageId) - Number(a.messageId) ||
        b.position - a.position,
    )
    .slice(0, most);
}
