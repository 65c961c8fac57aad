import { Group } from "@mantine/core";
import { api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import type { Document } from "../api/types";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { TaskLink } from "../tasks/TaskList";
import { ActionButton } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";

/** The tasks that refer to a document, and its deletion, which needs force if there are any. */
export function Referring({ document, onDeleted }: { document: Document; onDeleted(): void }) {
  const t = useText();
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
    api.DELETE("/documents/{documentId}", { params: { path, query: { force } } }).then(onDeleted);
  const warning = force ? t.files.askForce : t.files.askDelete;
  const ask = document.current ? warning : t.revisions.askDelete(force);
  return (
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
              <ActionButton ask={ask} run={remove}>
                {force ? t.files.forceDelete : t.common.delete}
              </ActionButton>
            </Group>
          </>
        )}
      </Loaded>
    </Section>
  );
}
