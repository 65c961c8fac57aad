import { Button, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import { api, reply } from "../api/client";
import { useKinds, usePaged } from "../api/queries";
import type { Document, DocumentFilter, DocumentState } from "../api/types";
import { ExportButton } from "../exports/ExportButton";
import { useHasExtracts } from "../extracts/queries";
import { CLIP_KIND } from "../extracts/words";
import { named, useText } from "../i18n";
import { bytes, moment } from "../i18n/format";
import { DataTable } from "../ui/DataTable";
import {
  ChoiceFilter,
  FilterBar,
  KindFilter,
  StateFilter,
  TextFilter,
  useFilters,
  yesOrNo,
} from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { StateBadge } from "../ui/StateBadge";
import { DocumentPanel } from "./DocumentPanel";
import { Purge } from "./Purge";

const STATES: DocumentState[] = [
  "DOCUMENT_STATE_FROZEN",
  "DOCUMENT_STATE_MUTABLE",
  "DOCUMENT_STATE_DYNAMIC",
];

export function Catalogue() {
  const t = useText();
  const [opened, setOpened] = useState<Document>();
  const [purging, setPurging] = useState(false);
  const filters = useFilters(
    "kind",
    "site",
    "device",
    "subType",
    "startDate",
    "endDate",
    "state",
    "empty",
  );
  const kinds = useKinds().data?.map(({ name }) => name) ?? [];
  const hasExtracts = useHasExtracts().data;
  if (hasExtracts) kinds.push(CLIP_KIND);
  const given = Object.entries({
    ...filters.values,
    empty: yesOrNo(filters.values.empty) ?? "",
  }).filter(([, value]) => value !== "");
  const filter: DocumentFilter = Object.fromEntries(given);
  const { query, pages } = usePaged(["documents", filter], (pageToken) => {
    const nested = Object.fromEntries(given.map(([name, value]) => [`filter.${name}`, value]));
    return reply(
      api.GET("/documents", { params: { query: { ...nested, pageToken, pageSize: 100 } } }),
    );
  });
  const content = ({ empty, partial, rowCount, fileCount, fileName, storageType }: Document) => {
    if (empty) return <span className="dimmed">{t.files.empty}</span>;
    if (storageType === "STORAGE_TYPE_ROWS") return t.preview.rows(rowCount);
    return fileName || t.files.fileCount(fileCount) + (partial ? ` · ${t.states.partial}` : "");
  };
  return (
    <Page
      title={t.files.title}
      actions={
        Boolean(query.data?.documents.length) && (
          <Button variant="default" onClick={() => setPurging(true)}>
            {filters.any ? t.files.purge : t.files.purgeAll}
          </Button>
        )
      }
    >
      <FilterBar filters={filters} action={<ExportButton module="documents" query={filter} />}>
        <KindFilter among={kinds} {...filters.field("kind")} />
        <TextFilter label={t.common.site} {...filters.field("site")} />
        <TextFilter label={t.files.device} {...filters.field("device")} />
        <TextFilter label={t.files.subType} {...filters.field("subType")} />
        <TextFilter label={t.common.from} type="date" {...filters.field("startDate")} />
        <TextFilter label={t.common.to} type="date" {...filters.field("endDate")} />
        <StateFilter states={STATES} {...filters.field("state")} />
        <ChoiceFilter
          label={t.files.content}
          choices={[
            ["no", t.files.hasData],
            ["yes", t.files.empty],
          ]}
          {...filters.field("empty")}
        />
      </FilterBar>
      <Loaded query={query}>
        {({ documents }) => (
          <DataTable
            label={t.files.title}
            rows={documents}
            rowKey={({ id }) => id}
            pages={pages}
            empty={filters.any ? t.common.noMatch : t.files.none}
            columns={[
              { name: t.common.site, cell: ({ unit }) => unit?.site },
              {
                name: t.common.kind,
                cell: (document) => (
                  <UnstyledButton className="link" onClick={() => setOpened(document)}>
                    {named(t.kinds, document.unit?.kind ?? "")}
                  </UnstyledButton>
                ),
              },
              { name: t.files.part, cell: ({ unit }) => unit?.subType || unit?.device },
              { name: t.common.date, cell: ({ unit }) => unit?.date },
              { name: t.common.state, cell: ({ state }) => <StateBadge state={state} /> },
              { name: t.files.content, cell: content, wraps: true },
              {
                name: t.common.size,
                right: true,
                cell: ({ empty, size }) => !empty && bytes(size),
              },
              { name: t.files.updated, cell: ({ updateTime }) => moment(updateTime) },
            ]}
          />
        )}
      </Loaded>
      {opened && <DocumentPanel document={opened} onClose={() => setOpened(undefined)} />}
      {purging && <Purge filter={filter} onClose={() => setPurging(false)} />}
    </Page>
  );
}
