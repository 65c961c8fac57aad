// A device's state and events, put into words.

import type { DeviceEvent, RtcmSummary, Satellite, SignalSummary } from "../api/types";
import type { Text } from "../i18n/en";

// As in RINEX.
const LETTERS = new Map([
  ["GPS", "G"],
  ["GLONASS", "R"],
  ["Galileo", "E"],
  ["BeiDou", "C"],
  ["QZSS", "J"],
  ["NavIC", "I"],
]);

/** Blank for what a device has not reported, which is not the same as 0. */
export function measure(value: number | undefined, digits: number, unit = "") {
  return value === undefined ? "" : value.toFixed(digits) + unit;
}

export function positionText({ latitude, longitude }: { latitude?: number; longitude?: number }) {
  if (latitude === undefined || longitude === undefined) return "";
  return `${latitude.toFixed(7)}, ${longitude.toFixed(7)}`;
}

export function signalText(signal: SignalSummary | undefined, t: Text) {
  if (signal?.meanCn0 === undefined) return "";
  return t.devices.tracked(signal.trackedCount, signal.meanCn0.toFixed(1));
}

export function satelliteName({ constellation, id }: Satellite) {
  return (LETTERS.get(constellation) ?? "") + String(id).padStart(2, "0");
}

function rtcmText({ types }: RtcmSummary) {
  return types.map(({ messageType, count }) => `${messageType}×${count}`).join(" ");
}

/** The fields that an event has, by their names in the API. */
export function eventText({ gga, rmc, gsv, gsa, gst, rtcm }: DeviceEvent) {
  if (rtcm) return rtcmText(rtcm);
  const satellites = gsv?.satellites.map(({ id, cn0 }) => `${id}:${cn0 ?? "-"}`);
  return Object.entries({ ...gga, ...rmc, ...gsv, ...gsa, ...gst, satellites })
    .map(([name, value]) => [name, typeof value === "number" ? +value.toFixed(8) : (value ?? "")])
    .filter(([, value]) => String(value))
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");
}
