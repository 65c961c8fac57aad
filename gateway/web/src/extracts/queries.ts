import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { ApiError, api, reply } from "../api/client";
import { refresh, soonThenSteadily } from "../api/queries";
import type { Dataset } from "../api/types";

export function listDatasets(query: { pageSize: number; pageToken?: string }) {
  return reply(api.GET("/geo/datasets", { params: { query } }));
}

export function listDivisions(query: {
  query: string;
  dataset?: string;
  pageSize: number;
  pageToken?: string;
}) {
  return reply(api.GET("/geo/divisions", { params: { query } }));
}

/** Whether the server has a geo service. One that is down counts, and its pages say what is wrong. */
export function useHasExtracts() {
  return useQuery({
    queryKey: ["has-extracts"],
    queryFn: () =>
      listDatasets({ pageSize: 1 }).then(
        () => true,
        (error) => !(error instanceof ApiError && error.reason === "NOT_SET_UP"),
      ),
    staleTime: "static",
  });
}

/** All that the user may see, to choose from. */
export function useDatasets() {
  return useQuery({
    queryKey: ["all-datasets"],
    queryFn: async () => {
      const datasets: Dataset[] = [];
      let pageToken = "";
      do {
        const page = await listDatasets({ pageSize: 1000, pageToken });
        datasets.push(...page.datasets);
        pageToken = page.nextPageToken;
      } while (pageToken);
      return datasets;
    },
  });
}

/** Reloads the statistics once the user's newest job has a record, which comes just after its end. */
export function useStatisticsAfter(jobId: string) {
  const { data: recorded } = useQuery({
    queryKey: ["extract-recorded", jobId],
    queryFn: () =>
      reply(api.GET("/geo/records", { params: { query: { pageSize: 20 } } })).then(({ records }) =>
        records.some(({ id }) => id === jobId),
      ),
    enabled: Boolean(jobId),
    refetchInterval: ({ state }) => (state.data ? false : soonThenSteadily(state.dataUpdateCount)),
  });
  useEffect(() => {
    if (recorded) void refresh();
  }, [recorded]);
}
