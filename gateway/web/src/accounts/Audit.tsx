import { Tabs } from "@mantine/core";
import type { UseQueryResult } from "@tanstack/react-query";
import { useSearchParams } from "react-router";
import { api, reply } from "../api/client";
import { type Pages, usePaged } from "../api/queries";
import type { AuditEntry } from "../api/types";
import { ExportButton } from "../exports/ExportButton";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { DataTable } from "../ui/DataTable";
import {
  ChoiceFilter,
  FilterBar,
  startOfDay,
  TextFilter,
  useFilters,
  yesOrNo,
} from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";

export function Audit() {
  const t = useText();
  const [search, setSearch] = useSearchParams();
  return (
    <Page title={t.audit.title}>
      <Tabs
        keepMounted={false}
        value={search.get("log") ?? "changes"}
        onChange={(log) => log && setSearch({ log })}
      >
        <Tabs.List mb="sm">
          <Tabs.Tab value="changes">{t.audit.changes}</Tabs.Tab>
          <Tabs.Tab value="sign-ins">{t.audit.signIns}</Tabs.Tab>
        </Tabs.List>
        <Tabs.Panel value="changes" className="stack">
          <Changes />
        </Tabs.Panel>
        <Tabs.Panel value="sign-ins" className="stack">
          <SignIns />
        </Tabs.Panel>
      </Tabs>
    </Page>
  );
}

function Changes() {
  const t = useText();
  const filters = useFilters("user", "action", "target", "from", "to");
  const { from, to, ...rest } = filters.values;
  const wanted = { ...rest, after: startOfDay(from), before: startOfDay(to, 1), pageSize: 50 };
  const list = usePaged(["audit", wanted], (pageToken) =>
    reply(api.GET("/auditEntries", { params: { query: { ...wanted, pageToken } } })),
  );
  return (
    <>
      <FilterBar filters={filters} action={<ExportButton module="operation_logs" query={wanted} />}>
        <TextFilter label={t.users.user} {...filters.field("user")} />
        <TextFilter label={t.audit.action} {...filters.field("action")} />
        <TextFilter label={t.audit.target} {...filters.field("target")} />
        <TextFilter label={t.common.from} type="date" {...filters.field("from")} />
        <TextFilter label={t.common.to} type="date" {...filters.field("to")} />
      </FilterBar>
      <Entries {...list} detailed />
    </>
  );
}

function SignIns() {
  const t = useText();
  const filters = useFilters("user", "failed", "from", "to");
  const { user, failed, from, to } = filters.values;
  const wanted = {
    user,
    failed: yesOrNo(failed),
    after: startOfDay(from),
    before: startOfDay(to, 1),
  };
  const list = usePaged(["sign-ins", wanted], (pageToken) =>
    reply(api.GET("/signIns", { params: { query: { ...wanted, pageToken, pageSize: 50 } } })),
  );
  return (
    <>
      <FilterBar filters={filters} action={<ExportButton module="login_logs" query={wanted} />}>
        <TextFilter label={t.users.user} {...filters.field("user")} />
        <ChoiceFilter
          label={t.items.outcome}
          choices={[
            ["no", t.states.success],
            ["yes", t.states.failed],
          ]}
          {...filters.field("failed")}
        />
        <TextFilter label={t.common.from} type="date" {...filters.field("from")} />
        <TextFilter label={t.common.to} type="date" {...filters.field("to")} />
      </FilterBar>
      <Entries {...list} detailed={false} />
    </>
  );
}

interface EntriesProps {
  query: UseQueryResult<{ entries: AuditEntry[] }>;
  pages: Pages;
  detailed: boolean;
}

function Entries({ query, pages, detailed }: EntriesProps) {
  const t = useText();
  return (
    <Loaded query={query}>
      {({ entries }) => (
        <DataTable
          label={t.audit.title}
          rows={entries}
          rowKey={(entry) => entry.id}
          pages={pages}
          empty={t.common.noMatch}
          columns={[
            { name: t.audit.time, cell: (entry) => moment(entry.time) },
            { name: t.users.user, cell: (entry) => entry.user },
            { name: t.audit.action, cell: (entry) => <span className="mono">{entry.action}</span> },
            detailed && {
              name: t.audit.target,
              cell: (entry) => <span className="mono">{entry.target}</span>,
            },
            detailed && { name: t.audit.detail, cell: (entry) => entry.detail, wraps: true },
          ]}
        />
      )}
    </Loaded>
  );
}
