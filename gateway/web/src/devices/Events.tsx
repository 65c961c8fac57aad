import { Button, Group, Text } from "@mantine/core";
import { useState } from "react";
import type { DeviceEvent } from "../api/types";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { DataTable } from "../ui/DataTable";
import { ChoiceFilter, type Field } from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { eventKey, type RecentEvents } from "./recentEvents";
import { eventText } from "./words";

export const MOST_EVENTS = 100;

const TYPES = new Map([
  ["nmea_gga", "GGA"],
  ["nmea_rmc", "RMC"],
  ["nmea_gsa", "GSA"],
  ["nmea_gsv", "GSV"],
  ["nmea_gst", "GST"],
  ["rtcm_summary", "RTCM"],
]);

export function Events({ events, type }: { events: RecentEvents; type: Field }) {
  const t = useText();
  const [held, setHeld] = useState<DeviceEvent[]>();
  const choose = (value: string) => {
    setHeld(undefined);
    type.onChange(value);
  };
  return (
    <>
      <Group gap="xs" align="end">
        <ChoiceFilter label={t.common.type} choices={[...TYPES]} {...type} onChange={choose} />
        <Button
          variant="default"
          disabled={!events.data}
          onClick={() => setHeld(held ? undefined : events.data)}
        >
          {held ? t.devices.resume : t.devices.pause}
        </Button>
        <Text size="xs" c="dimmed" pb={5}>
          {held ? t.devices.paused : t.devices.newest(MOST_EVENTS)}
        </Text>
      </Group>
      <Loaded query={events}>
        {(latest) => (
          <div className="events">
            <DataTable
              label={t.devices.tabs.events}
              rows={held ?? latest}
              rowKey={eventKey}
              empty={type.value ? t.common.noMatch : t.devices.noEvents}
              columns={[
                { name: t.audit.time, narrow: true, cell: (event) => moment(event.time) },
                {
                  name: t.common.type,
                  narrow: true,
                  cell: (event) => event.talker + (TYPES.get(event.type) ?? event.type),
                },
                {
                  name: t.preview.content,
                  cell: (event) => <span className="mono">{eventText(event)}</span>,
                },
              ]}
            />
          </div>
        )}
      </Loaded>
    </>
  );
}
