import { useQuery } from "@tanstack/react-query";
import { ApiError, api, reply } from "../api/client";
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
