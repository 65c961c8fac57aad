import { Group } from "@mantine/core";
import { Link } from "react-router";
import { usePageTokens } from "../api/queries";
import { useMe } from "../api/session";
import { useWatch } from "../api/streams";
import type { DevicesPage } from "../api/types";
import { useText } from "../i18n";
import { DataTable } from "../ui/DataTable";
import { FilterBar, TextFilter, useFilters } from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { Ago, Connection, FixBadge, Simulated } from "./badges";
import { OngoingGap } from "./Gaps";
import { devicePage, listUrl } from "./routes";
import { measure, positionText, signalText } from "./words";

export function DeviceList() {
  const t = useText();
  const filters = useFilters("search");
  const { search } = filters.values;
  const { token, pagesBefore } = usePageTokens([search]);
  const watch = useWatch<DevicesPage>(listUrl({ search, pageSize: 50, pageToken: token }));
  const none = useMe().admin ? t.devices.none : t.devices.noneGranted;
  return (
    <Page title={t.devices.title} actions={watch.data && <Connection live={watch.live} />}>
      <OngoingGap />
      <FilterBar filters={filters}>
        <TextFilter label={t.devices.search} {...filters.field("search")} />
      </FilterBar>
      <Loaded query={watch}>
        {({ devices, nextPageToken }) => (
          <DataTable
            label={t.devices.title}
            rows={devices}
            rowKey={(device) => device.id}
            pages={pagesBefore(watch.isPlaceholderData ? "" : nextPageToken)}
            empty={search ? t.common.noMatch : none}
            columns={[
              {
                name: t.files.device,
                wraps: true,
                cell: ({ id, simulated }) => (
                  <Group gap="0 8px">
                    <Link to={devicePage(id)} className="link mono wrap">
                      {id}
                    </Link>
                    {simulated && <Simulated />}
                  </Group>
                ),
              },
              { name: t.devices.fix, cell: (device) => <FixBadge device={device} /> },
              {
                name: t.devices.lastMessage,
                cell: (device) => <Ago time={device.lastMessageTime} />,
              },
              {
                name: t.devices.position,
                minor: true,
                cell: ({ state }) => state && positionText(state),
              },
              {
                name: t.devices.altitude,
                right: true,
                minor: true,
                cell: ({ state }) => measure(state?.altitude, 2, " m"),
              },
              {
                name: t.devices.used,
                right: true,
                minor: true,
                cell: ({ state }) => state?.satellitesUsed,
              },
              {
                name: t.devices.signal,
                minor: true,
                cell: ({ state }) => signalText(state?.signal, t),
              },
            ]}
          />
        )}
      </Loaded>
    </Page>
  );
}
