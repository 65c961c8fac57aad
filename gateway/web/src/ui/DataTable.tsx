import { Button, Group, Table, Text, VisuallyHidden } from "@mantine/core";
import type { ReactNode } from "react";
import type { Pages } from "../api/queries";
import { useText } from "../i18n";
import { Empty } from "./Loaded";

export interface Column<Row> {
  name: string;
  /** Shown in place of the name. Null shows nothing. */
  header?: ReactNode;
  cell: (row: Row) => ReactNode;
  right?: boolean;
  wraps?: boolean;
  /** As narrow as its content. */
  narrow?: boolean;
  /** Stays in view at the right of a table that scrolls. */
  pinned?: boolean;
  /** Left out on a phone. */
  minor?: boolean;
}

interface Props<Row> {
  label: string;
  rows: readonly Row[];
  rowKey: (row: Row, index: number) => string | number;
  columns: readonly (Column<Row> | false)[];
  empty: ReactNode;
  pages?: Pages;
}

export function DataTable<Row>({ label, rows, rowKey, empty, pages, ...props }: Props<Row>) {
  const columns = props.columns.filter((column) => column !== false);
  return (
    <>
      {rows.length ? (
        <section className="panel table" aria-label={label} tabIndex={0}>
          <Table highlightOnHover verticalSpacing={5} fz="xs">
            <Table.Thead>
              <Table.Tr>
                {columns.map(({ name, header = name, right, narrow, pinned, minor }) => (
                  <Table.Th
                    key={name}
                    ta={right ? "right" : undefined}
                    w={narrow ? 1 : undefined}
                    data-pinned={pinned}
                    visibleFrom={minor ? "sm" : undefined}
                  >
                    {header ?? <VisuallyHidden>{name}</VisuallyHidden>}
                  </Table.Th>
                ))}
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {rows.map((row, index) => (
                <Table.Tr key={rowKey(row, index)}>
                  {columns.map(({ name, cell, right, wraps, pinned, minor }) => (
                    <Table.Td
                      key={name}
                      ta={right ? "right" : undefined}
                      data-wraps={wraps}
                      data-pinned={pinned}
                      visibleFrom={minor ? "sm" : undefined}
                    >
                      {cell(row)}
                    </Table.Td>
                  ))}
                </Table.Tr>
              ))}
            </Table.Tbody>
          </Table>
        </section>
      ) : (
        <Empty>{empty}</Empty>
      )}
      {pages && <Pager pages={pages} />}
    </>
  );
}

export function Pager({ pages: { number, previous, next } }: { pages: Pages }) {
  const t = useText();
  if (!previous && !next) return null;
  return (
    <Group gap="xs" py={4}>
      <Button variant="default" disabled={!previous} onClick={previous}>
        {t.common.previous}
      </Button>
      <Text size="xs" c="dimmed">
        {t.common.page(number)}
      </Text>
      <Button variant="default" disabled={!next} onClick={next}>
        {t.common.next}
      </Button>
    </Group>
  );
}
