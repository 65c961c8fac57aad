import { Alert, Text } from "@mantine/core";
import { api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { DataTable } from "../ui/DataTable";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";

function useGaps(pageSize: number) {
  return usePaged(
    ["ingest-gaps", pageSize],
    (pageToken) => reply(api.GET("/ingestGaps", { params: { query: { pageSize, pageToken } } })),
    { pollWhile: () => true },
  );
}

/** Without it, a stopped ingestor would look like devices that have all gone quiet. */
export function OngoingGap() {
  const t = useText();
  const latest = useGaps(1).query.data?.gaps[0];
  if (!latest || latest.endTime) return null;
  return (
    <Alert color="yellow" p="xs" style={{ flex: "none" }}>
      {t.devices.gaps.since(moment(latest.startTime))} {t.devices.gaps.causes[latest.cause]}
    </Alert>
  );
}

export function Gaps() {
  const t = useText();
  const words = t.devices.gaps;
  const { query, pages } = useGaps(10);
  return (
    <Section title={words.title}>
      <Text size="xs" c="dimmed">
        {words.help}
      </Text>
      <Loaded query={query}>
        {({ gaps }) => (
          <DataTable
            label={words.title}
            rows={gaps}
            rowKey={(gap) => gap.startTime ?? ""}
            pages={pages}
            empty={words.none}
            columns={[
              { name: t.devices.start, cell: (gap) => moment(gap.startTime) },
              { name: t.devices.end, cell: (gap) => moment(gap.endTime) || words.ongoing },
              {
                name: t.common.reason,
                wraps: true,
                cell: (gap) =>
                  `${words.causes[gap.cause]} ${gap.sessionLost ? words.sessionLost : ""}`,
              },
            ]}
          />
        )}
      </Loaded>
    </Section>
  );
}
