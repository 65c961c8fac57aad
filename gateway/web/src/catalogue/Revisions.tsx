import { UnstyledButton } from "@mantine/core";
import { useId } from "react";
import { api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import type { Document } from "../api/types";
import { named, useText } from "../i18n";
import { moment } from "../i18n/format";
import { ActionButton } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { contentText } from "./words";

/** The revisions of the day that `shown` belongs to. */
export function Revisions({ shown, onOpen }: { shown: Document; onOpen(one: Document): void }) {
  const t = useText();
  const prefix = useId();
  const { query, pages } = usePaged(["revisions", shown.requestKey], (pageToken) =>
    reply(
      api.GET("/documents/{documentId}/revisions", {
        params: { path: { documentId: shown.id }, query: { pageToken, pageSize: 100 } },
      }),
    ),
  );
  const makeCurrent = async (documentId: string) => {
    await api.POST("/documents/{documentId}:makeCurrent", { params: { path: { documentId } } });
    // Its button goes away, which would drop the keyboard's focus out of the panel.
    document.getElementById(prefix + documentId)?.focus();
  };
  const changes = ({ revision, changedCount, storageType }: Document) =>
    revision > 1 &&
    (storageType === "STORAGE_TYPE_ROWS" ? t.revisions.rows : t.files.fileCount)(changedCount);
  return (
    <Section title={t.revisions.title}>
      <Loaded query={query}>
        {({ documents }) => (
          <DataTable
            label={t.revisions.title}
            rows={documents}
            rowKey={({ id }) => id}
            pages={pages}
            empty={t.reasons.DOCUMENT_DELETED}
            columns={[
              {
                name: t.revisions.revision,
                cell: (one) => (
                  <UnstyledButton
                    id={prefix + one.id}
                    className="link"
                    aria-current={one.id === shown.id}
                    onClick={() => onOpen(one)}
                  >
                    {t.revisions.numbered(one.revision)}
                  </UnstyledButton>
                ),
              },
              { name: t.files.fetched, cell: (one) => moment(one.fetchTime) },
              {
                name: t.common.reason,
                cell: (one) => named(t.revisions.reasons, one.revisionReason, ""),
              },
              { name: t.files.content, cell: (one) => contentText(one, t) },
              { name: t.revisions.differing, cell: changes },
            ]}
            actions={({ id, current, revision }) =>
              current ? (
                t.revisions.current
              ) : (
                <ActionButton
                  size="compact-xs"
                  ask={t.revisions.askMakeCurrent(revision)}
                  run={() => makeCurrent(id)}
                >
                  {t.revisions.makeCurrent}
                </ActionButton>
              )
            }
          />
        )}
      </Loaded>
    </Section>
  );
}
