import { Group, Text } from "@mantine/core";
import { api, reply } from "../api/client";
import { useKinds, usePaged } from "../api/queries";
import type { Document, Unit } from "../api/types";
import { CLIP_KIND } from "../extracts/words";
import { named, useText } from "../i18n";
import { bytes, count, moment } from "../i18n/format";
import { FileLink } from "../preview/FileLink";
import { TaskLink } from "../tasks/TaskList";
import { ActionButton } from "../ui/actions";
import { DataTable, Pager } from "../ui/DataTable";
import { SidePanel } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import { Empty, Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { StateBadge } from "../ui/StateBadge";

const mono = (text: string) => text && <span className="mono">{text}</span>;

export function DocumentPanel({ document, onClose }: { document: Document; onClose(): void }) {
  const t = useText();
  const unit = document.unit as Unit;
  const { zone, source } = unit;
  const title = [unit.site, named(t.kinds, unit.kind), unit.subType, unit.device, unit.date]
    .filter(Boolean)
    .join(" · ");
  const path = { documentId: document.id };
  const { query, pages } = usePaged(["referring", document.id], (pageToken) =>
    reply(
      api.GET("/documents/{documentId}/tasks", {
        params: { path, query: { pageToken, pageSize: 10 } },
      }),
    ),
  );
  const force = pages.number > 1 || Boolean(query.data?.tasks.length);
  const remove = () =>
    api.DELETE("/documents/{documentId}", { params: { path, query: { force } } }).then(onClose);
  return (
    <SidePanel title={title} onClose={onClose}>
      <Facts
        of={[
          [t.common.state, <StateBadge key="state" state={document.state} />],
          [t.common.id, mono(document.id)],
          [t.files.requestKey, mono(document.requestKey)],
          ["devType", unit.devType],
          [t.files.zone, zone?.name && `${zone.name} · ${named(t.files.zoneSources, zone.source)}`],
          [
            t.files.source,
            source &&
              [
                source.name,
                t.files.revision(source.revision),
                source.simulated && t.tasks.simulated,
              ]
                .filter(Boolean)
                .join(" · "),
          ],
          [t.files.storage, named(t.files.storageTypes, document.storageType)],
          [t.files.generation, document.generation],
          [t.items.rows, document.rowCount > 0 && count(document.rowCount)],
          [t.common.size, bytes(document.size)],
          ["SHA-256", mono(document.sha256)],
          [t.files.fetched, moment(document.fetchTime)],
          [t.files.updated, moment(document.updateTime)],
          [t.files.freezes, moment(document.freezeTime)],
        ]}
      />
      <Section title={t.common.files}>
        {document.empty ? (
          <Empty>{t.files.noData}</Empty>
        ) : unit.kind === CLIP_KIND ? (
          <Empty>{t.files.clipOnly}</Empty>
        ) : document.storageType === "STORAGE_TYPE_FILE_LIST" ? (
          <Entries documentId={document.id} kind={unit.kind} />
        ) : (
          <OneFile document={document} unit={unit} title={title} />
        )}
      </Section>
      <Section title={t.files.referring}>
        <Loaded query={query}>
          {({ tasks }) => (
            <>
              <DataTable
                label={t.files.referring}
                rows={tasks}
                rowKey={(task) => task.id}
                pages={pages}
                empty={t.files.unreferenced}
                columns={[
                  {
                    name: t.tasks.description,
                    wraps: true,
                    cell: (task) => <TaskLink task={task} />,
                  },
                  { name: t.common.owner, cell: (task) => task.owner },
                  { name: t.common.created, cell: (task) => moment(task.createTime) },
                ]}
              />
              <Group>
                <ActionButton ask={force ? t.files.askForce : t.files.askDelete} run={remove}>
                  {force ? t.files.forceDelete : t.common.delete}
                </ActionButton>
              </Group>
            </>
          )}
        </Loaded>
      </Section>
    </SidePanel>
  );
}

function OneFile({
  document,
  unit: { kind, date },
  title,
}: {
  document: Document;
  unit: Unit;
  title: string;
}) {
  const format = useKinds().data?.find(({ name }) => name === kind)?.formats[0];
  const name = document.fileName || `${date || kind}.${format ?? ""}`;
  return (
    <div className="panel tree-row">
      <FileLink file={{ documentId: document.id, kind, name }} title={title} />
    </div>
  );
}

function Entries({ documentId, kind }: { documentId: string; kind: string }) {
  const t = useText();
  const { query, pages } = usePaged(["entries", documentId], (pageToken) =>
    reply(
      api.GET("/documents/{documentId}/entries", {
        params: { path: { documentId }, query: { pageToken, pageSize: 50 } },
      }),
    ),
  );
  return (
    <>
      <Loaded query={query}>
        {({ entries }) => (
          <ul className="panel tree">
            {entries.map(({ id, file, stored, size, sha256 }) => (
              <li key={id}>
                <div className="tree-row">
                  {stored ? (
                    <FileLink file={{ documentId, entryId: id, kind, name: file?.name ?? id }} />
                  ) : (
                    <span className="wrap">{file?.name}</span>
                  )}
                  <Text span size="xs" c="dimmed" ml="auto">
                    {file?.ids.join(" / ")} · {stored ? bytes(size) : t.files.notFetched}
                  </Text>
                </div>
                <Text size="xs" c="dimmed" px={8} pb={4} className="wrap">
                  {mono(sha256)}
                </Text>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
      <Pager pages={pages} />
    </>
  );
}
