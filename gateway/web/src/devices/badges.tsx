import { Badge } from "@mantine/core";
import { useInterval } from "@mantine/hooks";
import { useState } from "react";
import type { Fix, GnssDevice } from "../api/types";
import { named, useText } from "../i18n";
import { ago, moment } from "../i18n/format";
import type { Tone } from "../ui/StateBadge";

// Terminals send at least every 10 s.
const SILENT_AFTER_MS = 60_000;

const TONES: Partial<Record<Fix, Tone>> = {
  FIX_NONE: "bad",
  FIX_ESTIMATED: "mixed",
  FIX_SINGLE: "busy",
  FIX_DIFFERENTIAL: "busy",
  FIX_RTK_FLOAT: "mixed",
  FIX_RTK_FIXED: "good",
};

export function FixBadge({ device }: { device: GnssDevice }) {
  const fix = device.state?.fix ?? "FIX_UNSPECIFIED";
  return (
    <span className="state" data-tone={TONES[fix] ?? "none"}>
      {named(useText().fixes, fix)}
    </span>
  );
}

/** It counts on while nothing arrives, and marks a time that is long past. */
export function Ago({ time }: { time?: string }) {
  const t = useText();
  const [, setTicks] = useState(0);
  useInterval(() => setTicks((ticks) => ticks + 1), 1000, { autoInvoke: true });
  if (!time) return null;
  const age = Date.now() - Date.parse(time);
  return (
    <time dateTime={time} title={moment(time)} className={age > SILENT_AFTER_MS ? "error" : ""}>
      {ago(age / 1000, t.locale)}
    </time>
  );
}

export function Simulated() {
  return (
    <Badge variant="default" tt="none" fw={400} radius="sm" style={{ flex: "none" }}>
      {useText().tasks.simulated}
    </Badge>
  );
}

export function Connection({ live }: { live: boolean }) {
  const t = useText();
  return (
    <span className="state" role="status" data-tone={live ? "good" : "mixed"}>
      {live ? t.devices.live : t.devices.reconnecting}
    </span>
  );
}
