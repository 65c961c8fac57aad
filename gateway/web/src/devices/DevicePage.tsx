import { useMemo, useState } from "react";
import { isNotFound } from "../api/client";
import { useMe } from "../api/session";
import { useWatch } from "../api/streams";
import type { DeviceUpdate, GnssDevice } from "../api/types";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { Facts } from "../ui/Facts";
import { useFilters } from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { NotFound, Page, Section } from "../ui/Page";
import { Tabbed } from "../ui/Tabbed";
import { Ago, Connection, FixBadge, Simulated } from "./badges";
import { Events, MOST_EVENTS } from "./Events";
import { OngoingGap } from "./Gaps";
import { Parsing } from "./Parsing";
import { RawData } from "./RawData";
import { useRecentEvents } from "./recentEvents";
import { deviceUrl } from "./routes";
import { Satellites, SkyPlot } from "./Sky";
import { Track } from "./Track";
import { measure, positionText, signalText } from "./words";

const TRACK_TYPES = ["nmea_gga", "nmea_rmc"];
// The most that one page of events holds.
const TRACK_EVENTS = 1000;

export function DevicePage({ id }: { id: string }) {
  const t = useText();
  const { admin } = useMe();
  const { values, field } = useFilters("type");
  const [connection, setConnection] = useState(0);
  const positions = useRecentEvents(id, TRACK_TYPES, TRACK_EVENTS, connection);
  const types = useMemo(() => (values.type ? [values.type] : []), [values.type]);
  const events = useRecentEvents(id, types, MOST_EVENTS, connection);
  const watch = useWatch<DeviceUpdate>(deviceUrl(id, ":watch"), (update, first) => {
    if (first) setConnection((earlier) => earlier + 1);
    positions.add(update.events);
    events.add(update.events);
  });
  if (isNotFound(watch.error)) return <NotFound>{t.devices.gone}</NotFound>;
  const device = watch.data?.device;
  const satellites = device?.state?.signal?.satellites ?? [];
  const marks = device && (
    <>
      {device.simulated && <Simulated />}
      <Connection live={watch.live} />
    </>
  );
  return (
    <Page title={id} actions={marks}>
      <OngoingGap />
      <Loaded query={{ ...watch, data: device }}>
        {(device) => (
          <>
            <div className="panel padded device">
              <Section title={t.common.state}>
                <State device={device} />
              </Section>
              <Section title={t.devices.sky}>
                <SkyPlot satellites={satellites} />
              </Section>
              <Section title={t.devices.track}>
                <Loaded query={positions}>{(events) => <Track events={events} />}</Loaded>
              </Section>
            </div>
            <Tabbed
              keep={["id", "type"]}
              tabs={[
                {
                  name: "events",
                  label: t.devices.tabs.events,
                  content: <Events events={events} type={field("type")} />,
                },
                {
                  name: "satellites",
                  label: t.devices.tabs.satellites,
                  content: <Satellites satellites={satellites} />,
                },
                { name: "raw", label: t.devices.tabs.raw, content: <RawData id={id} /> },
                admin && {
                  name: "parsing",
                  label: t.devices.tabs.parsing,
                  content: <Parsing id={id} />,
                },
              ]}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function State({ device }: { device: GnssDevice }) {
  const t = useText();
  const { state } = device;
  const corrections = state?.rtcm?.types.map(({ messageType, count, lastSeenTime }) => (
    <div key={messageType}>
      {messageType} × {count}{" "}
      <span className="dimmed">
        · <Ago time={lastSeenTime} />
      </span>
    </div>
  ));
  return (
    <Facts
      of={[
        [t.devices.fix, <FixBadge key="fix" device={device} />],
        [t.devices.position, (state && positionText(state)) || t.devices.noPosition],
        [t.devices.altitude, measure(state?.altitude, 2, " m")],
        [t.devices.used, state?.satellitesUsed],
        [t.devices.signal, signalText(state?.signal, t)],
        ["RTCM", corrections?.length ? corrections : ""],
        [t.devices.lastMessage, <Ago key="ago" time={device.lastMessageTime} />],
        [t.devices.lastEvent, moment(state?.eventTime)],
        [t.devices.firstMessage, moment(device.firstMessageTime)],
      ]}
    />
  );
}
