import { api, newRequestId, reply } from "../api/client";

/** The default first. */
export const EXPORT_FORMATS = ["xlsx", "csv"] as const;

/** A list's query. The server ignores its paging. */
export type ListQuery = Record<string, string | number | boolean | undefined>;

export function createExport(module: string, query: ListQuery, format: string) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const filters = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
  const body = { module, filters, format, requestId: newRequestId() };
  return reply(api.POST("/exports", { body }));
}
