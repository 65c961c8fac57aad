// A device's positions, laid out flat in metres.

import type { DeviceEvent } from "../api/types";
import { timeOf } from "./recentEvents";

const EARTH_RADIUS = 6_371_000;
// Where a device went in a longer silence is unknown, so no line crosses one.
const LONGEST_STEP_MS = 120_000;

/** In radians. */
interface Position {
  latitude: number;
  longitude: number;
}

export interface Point {
  time: number;
  east: number;
  north: number;
  /** No line leads to it. */
  afterGap: boolean;
}

/** Oldest first, about the newest position. `lost` says that the device has had none since. */
export function trackOf(events: DeviceEvent[]) {
  // GGA and RMC of one moment say the same, and a device may send either or both.
  const moments = new Map<number, Position | undefined>();
  for (const event of events) {
    moments.set(timeOf(event), moments.get(timeOf(event)) ?? positionOf(event));
  }
  const ordered = [...moments].sort(([a], [b]) => a - b);
  const centre = ordered.findLast(([, position]) => position)?.[1];
  const points = ordered.flatMap(([time, position], index): Point[] => {
    if (!centre || !position) return [];
    const [earlier = time, before] = ordered[index - 1] ?? [];
    const afterGap = !before || time - earlier > LONGEST_STEP_MS;
    return [{ time, afterGap, ...offset(centre, position) }];
  });
  return { points, lost: !ordered.at(-1)?.[1] };
}

/** Without a fix, some receivers repeat their last position or send zeros. */
function positionOf({ gga, rmc }: DeviceEvent): Position | undefined {
  const { latitude, longitude } = gga ?? rmc ?? {};
  const hasFix = gga ? gga.quality !== 0 : rmc?.valid;
  if (!hasFix || latitude === undefined || longitude === undefined) return undefined;
  return { latitude: (latitude * Math.PI) / 180, longitude: (longitude * Math.PI) / 180 };
}

/** By true distance and bearing, which hold across the antimeridian and at the poles. */
function offset(from: Position, to: Position) {
  const { sin, cos } = Math;
  const turn = to.longitude - from.longitude;
  const ahead = cos(to.latitude) * cos(turn);
  const east = cos(to.latitude) * sin(turn);
  const north = cos(from.latitude) * sin(to.latitude) - sin(from.latitude) * ahead;
  const up = sin(from.latitude) * sin(to.latitude) + cos(from.latitude) * ahead;
  const distance = EARTH_RADIUS * Math.atan2(Math.hypot(east, north), up);
  const bearing = Math.atan2(east, north);
  return { east: distance * sin(bearing), north: distance * cos(bearing) };
}

/** The largest of 1, 2, 5, 10, 20 and so on that is at most `metres`. */
export function roundLength(metres: number) {
  const power = 10 ** Math.floor(Math.log10(metres));
  return power * ([5, 2].find((digit) => digit * power <= metres) ?? 1);
}
