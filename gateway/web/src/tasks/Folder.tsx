import { Checkbox, UnstyledButton } from "@mantine/core";
import { ChevronDown, ChevronRight, FileX } from "lucide-react";
import { useState } from "react";
import { api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import type { TreeNode } from "../api/types";
import { useText } from "../i18n";
import { FileLink } from "../preview/FileLink";
import { Pager } from "../ui/DataTable";
import { Loaded } from "../ui/Loaded";
import { StateBadge } from "../ui/StateBadge";
import { hasPickInside } from "./selection";

interface Picks {
  paths: ReadonlySet<string>;
  set(paths: string[], on: boolean): void;
}

interface Props {
  taskId: string;
  /** Without it, nothing can be selected. */
  picks?: Picks;
  /** A folder above is selected, and so is all of this. */
  inherited?: boolean;
}

export function readablePath(path: string) {
  return decodeURIComponent(path);
}

export function Folder({ path, ...props }: Props & { path: string }) {
  const t = useText();
  const { taskId, picks } = props;
  const { query, pages } = usePaged(["parts", taskId, "tree", path], (pageToken) =>
    reply(
      api.GET("/tasks/{id}/tree", {
        params: { path: { id: taskId }, query: { path, pageToken, pageSize: 200 } },
      }),
    ),
  );
  return (
    <Loaded query={query}>
      {({ nodes }) => {
        const all = nodes.every((node) => picks?.paths.has(node.path));
        return (
          <ul className="tree">
            {picks && !path && nodes.length > 1 && (
              <li className="tree-row">
                <Checkbox
                  label={t.common.selectAll}
                  checked={all}
                  onChange={() =>
                    picks.set(
                      nodes.map((node) => node.path),
                      !all,
                    )
                  }
                />
              </li>
            )}
            {nodes.map((node) => (
              <Node key={node.path} node={node} alone={nodes.length === 1} {...props} />
            ))}
            {(pages.next || pages.previous) && (
              <li className="tree-row">
                <Pager pages={pages} />
              </li>
            )}
          </ul>
        );
      }}
    </Loaded>
  );
}

function Node({
  node,
  alone,
  taskId,
  picks,
  inherited,
}: Props & { node: TreeNode; alone: boolean }) {
  const t = useText();
  const { name, path, document } = node;
  // A folder with nothing beside it would only cost a click.
  const [opened, setOpened] = useState(alone);
  const picked = inherited || picks?.paths.has(path);
  const Chevron = opened ? ChevronDown : ChevronRight;
  return (
    <li>
      <div className="tree-row">
        {picks && (
          <Checkbox
            aria-label={t.common.select(readablePath(path))}
            checked={picked}
            disabled={inherited}
            indeterminate={!document && !picked && hasPickInside(path, picks.paths)}
            onChange={() => picks.set([path], !picked)}
          />
        )}
        {document?.deleted ? (
          <>
            <FileX size={15} className="icon" />
            <s className="wrap dimmed">{name}</s>
            <StateBadge state="ITEM_STATE_DELETED" />
          </>
        ) : document ? (
          <FileLink
            file={{
              taskId,
              name,
              kind: document.kind,
              documentId: document.documentId,
              entryId: document.entryId,
            }}
            title={readablePath(path)}
          />
        ) : (
          <UnstyledButton
            className="folder wrap"
            aria-expanded={opened}
            onClick={() => setOpened(!opened)}
          >
            <Chevron size={15} className="icon" />
            {name}
          </UnstyledButton>
        )}
      </div>
      {!document && opened && (
        <Folder taskId={taskId} path={path} picks={picks} inherited={picked} />
      )}
    </li>
  );
}
