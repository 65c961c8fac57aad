import { useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { whileActive } from "../api/queries";
import type { Package } from "../api/types";

export function getJob(id: string) {
  return reply(api.GET("/packages/{id}", { params: { path: { id } } }));
}

/** Follows a job to its end. Nothing of it is kept once it leaves the screen. */
export function useJob(known: Package) {
  return useQuery({
    queryKey: ["package", known.id],
    queryFn: () => getJob(known.id),
    initialData: known,
    refetchInterval: whileActive,
    gcTime: 0,
  });
}
