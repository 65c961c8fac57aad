import { Text } from "@mantine/core";
import type { DeviceEvent } from "../api/types";
import { useText } from "../i18n";
import { count, moment } from "../i18n/format";
import { Empty } from "../ui/Loaded";
import { type Point, roundLength, trackOf } from "./geometry";

// Of the plot's 320 units, what the track may take. The rest is for the scale and the arrow.
const ROOM = 250;
// In metres, so that a device which stands still has a scale too.
const SMALLEST_SPAN = 1;

function extent(values: number[]) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  return { middle: (least + most) / 2, span: most - least };
}

function lengthText(metres: number) {
  if (metres < 1) return `${Math.round(metres * 100)} cm`;
  return metres < 1000 ? `${metres} m` : `${count(metres / 1000)} km`;
}

export function Track({ events }: { events: DeviceEvent[] }) {
  const t = useText();
  const { points, lost } = trackOf(events);
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) return <Empty>{t.devices.noTrack}</Empty>;

  const across = extent(points.map(({ east }) => east));
  const along = extent(points.map(({ north }) => north));
  const span = Math.max(across.span, along.span, SMALLEST_SPAN);
  const scale = ROOM / span;
  const at = ({ east, north }: Point) =>
    `${((east - across.middle) * scale).toFixed(1)} ${((along.middle - north) * scale).toFixed(1)}`;
  // "h0" draws a lone position as a dot.
  const line = points.map((point) => (point.afterGap ? `M${at(point)}h0` : `L${at(point)}`));
  const bar = roundLength(span / 2);
  const caption = t.devices.trackSince(points.length, moment(new Date(first.time).toJSON()));
  return (
    <>
      <svg
        className="plot panel"
        viewBox="-160 -160 320 320"
        role="img"
        aria-label={`${t.devices.track}: ${caption}`}
      >
        <path className="trail" d={line.join("")} />
        <circle className="here" data-lost={lost} r={5} transform={`translate(${at(last)})`} />
        <path className="mark" d={`M-148 144v5h${bar * scale}v-5M146 -122v-16m-4 5l4 -5l4 5`} />
        <text x={-148 + (bar * scale) / 2} y={139}>
          {lengthText(bar)}
        </text>
        <text x={146} y={-147}>
          {t.devices.compass[0]}
        </text>
      </svg>
      <Text size="xs" c="dimmed">
        {caption} {lost && t.devices.lost}
      </Text>
    </>
  );
}
