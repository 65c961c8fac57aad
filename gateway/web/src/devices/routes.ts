// A device's id may be any text, even "..", which no URL's path can hold. So it goes in the query.

import { gatewayUrl, queryString } from "../api/client";

/** The kind of a device's bytes. A server offers it only if it has a broker. */
export const GNSS_RAW = "gnss-raw";

export function devicePage(id: string) {
  return `/devices/show?${queryString({ id })}`;
}

/** The parameters of a call under `/devices/{id}`. */
export function ofDevice<const Query extends object>(id: string, query: Query) {
  return { params: { path: { id: "-" }, query: { ...query, id } } };
}

export function deviceUrl(id: string, ending: ":watch" | "/raw", query: object = {}) {
  return gatewayUrl(`api/dataDownload/devices/-${ending}?${queryString({ ...query, id })}`);
}

export function listUrl(query: { search: string; pageSize: number; pageToken: string }) {
  return gatewayUrl(`api/dataDownload/devices:watch?${queryString(query)}`);
}
