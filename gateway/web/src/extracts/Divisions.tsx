import { Button, Group, Text, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import { api } from "../api/client";
import { usePaged } from "../api/queries";
import type { Division } from "../api/types";
import { useText } from "../i18n";
import { ActionButton } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { FilterBar, TextFilter, useFilters } from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { DivisionForm } from "./DivisionForm";
import { DivisionImport } from "./DivisionImport";
import { listDivisions } from "./queries";

const CODES_SHOWN = 12;

export function Divisions() {
  const t = useText();
  const [editing, setEditing] = useState<{ stored?: Division }>();
  const [importing, setImporting] = useState(false);
  const filters = useFilters("search");
  const { search } = filters.values;
  const { query, pages } = usePaged(["divisions", search], (pageToken) =>
    listDivisions({ query: search, pageToken, pageSize: 50 }),
  );
  return (
    <>
      <FilterBar
        filters={filters}
        action={
          <Group gap="xs" ml="auto" flex="none">
            <Button variant="default" onClick={() => setImporting(true)}>
              {t.divisions.importCsv}
            </Button>
            <Button onClick={() => setEditing({})}>{t.divisions.add}</Button>
          </Group>
        }
      >
        <TextFilter label={t.divisions.search} {...filters.field("search")} />
      </FilterBar>
      <Loaded query={query}>
        {({ divisions }) => (
          <DataTable
            label={t.divisions.title}
            rows={divisions}
            rowKey={({ code }) => code}
            pages={pages}
            empty={search ? t.common.noMatch : t.divisions.none}
            columns={[
              {
                name: t.divisions.code,
                cell: (stored) => (
                  <UnstyledButton className="link" onClick={() => setEditing({ stored })}>
                    {stored.code}
                  </UnstyledButton>
                ),
              },
              { name: t.extracts.name, wraps: true, cell: ({ name }) => name },
              {
                name: t.divisions.dataCodes,
                minor: true,
                wraps: true,
                cell: ({ dataCodes }) => (
                  <>
                    {dataCodes.slice(0, CODES_SHOWN).join(", ")}{" "}
                    <Text span inherit c="dimmed">
                      {dataCodes.length > CODES_SHOWN &&
                        t.divisions.more(dataCodes.length - CODES_SHOWN)}
                    </Text>
                  </>
                ),
              },
            ]}
            actions={({ code }) => (
              <ActionButton
                size="compact-xs"
                ask={t.divisions.askDelete(code)}
                run={() => api.DELETE("/geo/divisions/{code}", { params: { path: { code } } })}
              >
                {t.common.delete}
              </ActionButton>
            )}
          />
        )}
      </Loaded>
      {editing && <DivisionForm {...editing} onClose={() => setEditing(undefined)} />}
      {importing && <DivisionImport onClose={() => setImporting(false)} />}
    </>
  );
}
