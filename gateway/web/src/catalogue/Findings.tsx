import { useState } from "react";
import { Link } from "react-router";
import { api, newRequestId, reply } from "../api/client";
import { usePageTokens } from "../api/queries";
import type { CheckFinding, CreateTaskRequest, Document, Unit } from "../api/types";
import { useText } from "../i18n";
import { ActionButton } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { Doubts } from "../ui/Doubts";
import { unitText } from "./words";

const PAGE_SIZE = 50;

function refreshOf({ site, kind, date, subType, devType }: Unit): CreateTaskRequest {
  const subTypes = subType ? [subType] : [];
  return {
    // In quotes, a serial stays whole whatever it holds.
    sites: [`"${site}"`],
    startDate: date,
    endDate: date,
    selections: [{ kind, subTypes, devTypes: devType === undefined ? [] : [devType] }],
    refresh: true,
    requestId: newRequestId(),
  };
}

/** The days that a check has found, each with a way to fetch it again. */
export function Findings({ of }: { of: CheckFinding[] }) {
  const t = useText();
  // From a document's id to that of the task that refreshes it.
  const [tasks, setTasks] = useState<Record<string, string>>({});
  const { token, pagesBefore } = usePageTokens([]);
  const [start, end] = [Number(token), Number(token) + PAGE_SIZE];
  const rows = of.slice(start, end).map(({ document, reasons }) => {
    const { id, unit, doubts } = document as Document;
    const given = (reason: string) => doubts.find((doubt) => doubt.reason === reason);
    return {
      id,
      unit: unit as Unit,
      why: reasons.map((reason) => given(reason) ?? { reason, detail: "" }),
    };
  });
  const refresh = async (id: string, unit: Unit) => {
    const body = { ...refreshOf(unit), description: t.check.description(unitText(unit, t)) };
    const task = await reply(api.POST("/tasks", { body }));
    setTasks((before) => ({ ...before, [id]: task.id }));
  };
  return (
    <DataTable
      label={t.check.findings}
      rows={rows}
      rowKey={({ id }) => id}
      pages={pagesBefore(end < of.length ? String(end) : "")}
      empty={t.check.none}
      columns={[
        {
          name: t.check.findings,
          wraps: true,
          cell: ({ unit, why }) => (
            <>
              {unitText(unit, t)}
              <Doubts of={why} />
            </>
          ),
        },
      ]}
      actions={({ id, unit }) =>
        tasks[id] ? (
          // A new tab keeps the findings. The focus comes from the button that this replaces.
          <Link to={`/tasks/${tasks[id]}`} target="_blank" className="link" ref={takeLostFocus}>
            {t.check.openTask}
          </Link>
        ) : (
          <ActionButton size="compact-xs" run={() => refresh(id, unit)}>
            {t.tasks.refresh}
          </ActionButton>
        )
      }
    />
  );
}

function takeLostFocus(element: HTMLElement | null) {
  if (document.activeElement === document.body) element?.focus();
}
