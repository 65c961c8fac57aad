import { Group } from "@mantine/core";
import type { Satellite } from "../api/types";
import { useText } from "../i18n";
import { DataTable } from "../ui/DataTable";
import { Empty } from "../ui/Loaded";
import { measure, satelliteName } from "./words";

const HORIZON = 136;
const RINGS = [0, 30, 60];

/** The zenith is in the middle, north is up and east is to the right. */
function place(elevation: number, azimuth: number) {
  const [radius, angle] = [HORIZON * (1 - elevation / 90), (azimuth * Math.PI) / 180];
  return { x: radius * Math.sin(angle), y: -radius * Math.cos(angle) };
}

const keyOf = ({ constellation, id }: Satellite) => `${constellation} ${id}`;

export function SkyPlot({ satellites }: { satellites: Satellite[] }) {
  const t = useText();
  const placed = satellites.flatMap((satellite) => {
    const { elevation, azimuth } = satellite;
    if (elevation === undefined || azimuth === undefined) return [];
    return { satellite, ...place(Math.min(Math.max(elevation, 0), 90), azimuth) };
  });
  if (!placed.length) return <Empty>{t.devices.noSky}</Empty>;
  const constellations = [...new Set(placed.map(({ satellite }) => satellite.constellation))];
  return (
    <>
      <svg
        className="plot"
        viewBox="-160 -160 320 320"
        role="img"
        aria-label={t.devices.skyLabel(placed.length)}
      >
        <path className="rule" d={`M${-HORIZON} 0H${HORIZON}M0 ${-HORIZON}V${HORIZON}`} />
        {RINGS.map((elevation) => (
          <g key={elevation}>
            <circle className="rule" r={-place(elevation, 0).y} />
            <text className="faint" x={12} y={place(elevation, 0).y + 9}>
              {elevation}°
            </text>
          </g>
        ))}
        {t.devices.compass.map((name, quarter) => (
          <text key={name} {...place(-10, 90 * quarter)}>
            {name}
          </text>
        ))}
        {placed.map(({ satellite, x, y }) => (
          <g
            key={keyOf(satellite)}
            className="satellite"
            data-constellation={satellite.constellation}
            data-tracked={satellite.cn0 !== undefined}
            transform={`translate(${x} ${y})`}
          >
            <title>{`${keyOf(satellite)} ${measure(satellite.cn0, 0, " dB-Hz")}`}</title>
            <circle r={11} />
            <text>{satelliteName(satellite)}</text>
          </g>
        ))}
      </svg>
      <Group gap="0 12px" fz="xs">
        {constellations.map((name) => (
          <span key={name} className="state" data-constellation={name}>
            {name}
          </span>
        ))}
        <span className="dimmed">{t.devices.dashed}</span>
      </Group>
    </>
  );
}

/** What the plot shows, in figures. */
export function Satellites({ satellites }: { satellites: Satellite[] }) {
  const t = useText();
  return (
    <DataTable
      label={t.devices.tabs.satellites}
      rows={satellites}
      rowKey={keyOf}
      empty={t.devices.noSky}
      columns={[
        { name: t.devices.satellite, cell: satelliteName },
        { name: t.devices.constellation, minor: true, cell: (one) => one.constellation },
        { name: t.devices.elevation, right: true, cell: (one) => measure(one.elevation, 0, "°") },
        { name: t.devices.azimuth, right: true, cell: (one) => measure(one.azimuth, 0, "°") },
        {
          name: t.devices.signal,
          right: true,
          cell: (one) => measure(one.cn0, 0, " dB-Hz") || t.devices.untracked,
        },
      ]}
    />
  );
}
