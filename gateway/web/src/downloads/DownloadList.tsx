import { Group, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import { Link } from "react-router";
import { ApiError, api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import { isActive, isIn } from "../api/states";
import type { Package, PackageState } from "../api/types";
import { useText } from "../i18n";
import { bytes, count, moment } from "../i18n/format";
import { ActionButton } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { SidePanel } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import {
  CreatedFilters,
  createdBetween,
  FilterBar,
  OwnerFilter,
  StateFilter,
  useFilters,
} from "../ui/filters";
import { Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { JobProgress } from "../ui/Progress";
import { DownloadButton } from "./DownloadButton";
import { discardTransfer } from "./transfers";

const STATES: PackageState[] = [
  "PACKAGE_STATE_PENDING",
  "PACKAGE_STATE_RUNNING",
  "PACKAGE_STATE_COMPLETE",
  "PACKAGE_STATE_FAILED",
  "PACKAGE_STATE_CANCELLED",
  "PACKAGE_STATE_EXPIRED",
];

async function only(id: string) {
  try {
    const job = await reply(api.GET("/packages/{id}", { params: { path: { id } } }));
    return { packages: [job], nextPageToken: "" };
  } catch (error) {
    if (error instanceof ApiError && error.status === 404)
      return { packages: [], nextPageToken: "" };
    throw error;
  }
}

export function DownloadList() {
  const t = useText();
  const [opened, setOpened] = useState("");
  const filters = useFilters("id", "owner", "state", "from", "to");
  const { id, owner, state } = filters.values;
  const wanted = {
    allUsers: owner === "all",
    state: state as PackageState,
    ...createdBetween(filters.values),
    pageSize: 50,
  };
  const { query, pages } = usePaged(
    ["packages", id, wanted],
    (pageToken) =>
      id ? only(id) : reply(api.GET("/packages", { params: { query: { ...wanted, pageToken } } })),
    { pollWhile: ({ packages }) => packages.some(isActive) },
  );
  const shown = query.data?.packages.find((job) => job.id === opened);
  return (
    <Page title={t.downloads.title}>
      {id ? (
        <Link to="/downloads" className="link">
          {t.downloads.showAll}
        </Link>
      ) : (
        <FilterBar filters={filters}>
          <OwnerFilter {...filters.field("owner")} />
          <StateFilter states={STATES} {...filters.field("state")} />
          <CreatedFilters field={filters.field} />
        </FilterBar>
      )}
      <Loaded query={query}>
        {({ packages }) => (
          <DataTable
            label={t.downloads.title}
            rows={packages}
            rowKey={(job) => job.id}
            pages={pages}
            empty={filters.any ? t.common.noMatch : t.downloads.none}
            columns={[
              {
                name: t.common.file,
                wraps: true,
                cell: (job) => (
                  <>
                    <UnstyledButton className="link" onClick={() => setOpened(job.id)}>
                      {job.fileName}
                    </UnstyledButton>
                    {job.error && <div className="error">{job.error}</div>}
                  </>
                ),
              },
              { name: t.common.state, cell: (job) => <JobProgress job={job} /> },
              {
                name: t.common.size,
                minor: true,
                right: true,
                cell: (job) => job.sha256 && bytes(job.size),
              },
              (wanted.allUsers || !!id) && { name: t.common.owner, cell: (job) => job.owner },
              { name: t.common.created, minor: true, cell: (job) => moment(job.createTime) },
              { name: t.common.expires, minor: true, cell: (job) => moment(job.expireTime) },
              {
                name: t.common.actions,
                header: null,
                pinned: true,
                cell: (job) => <Actions job={job} />,
              },
            ]}
          />
        )}
      </Loaded>
      {shown && <Details job={shown} onClose={() => setOpened("")} />}
    </Page>
  );
}

function Actions({ job }: { job: Package }) {
  const t = useText();
  const at = { params: { path: { id: job.id } } };
  const remove = () => api.DELETE("/packages/{id}", at).then(() => discardTransfer(job.id));
  return (
    <Group gap={6} justify="end" wrap="nowrap" className="row-actions">
      {isIn(job, "complete") && <DownloadButton job={job} size="compact-xs" />}
      {isIn(job, "failed") && (
        <ActionButton size="compact-xs" run={() => api.POST("/packages/{id}:retry", at)}>
          {t.common.retry}
        </ActionButton>
      )}
      {isActive(job) ? (
        <ActionButton size="compact-xs" run={() => api.POST("/packages/{id}:cancel", at)}>
          {t.common.cancel}
        </ActionButton>
      ) : (
        <ActionButton size="compact-xs" ask={t.downloads.askDelete(job.fileName)} run={remove}>
          {t.common.delete}
        </ActionButton>
      )}
    </Group>
  );
}

function Details({ job, onClose }: { job: Package; onClose(): void }) {
  const t = useText();
  const tasks = job.taskIds.map((id) => (
    <div key={id}>
      <Link to={`/tasks/${id}`} className="link mono">
        {id}
      </Link>
    </div>
  ));
  const format = job.format || t.downloads.defaultFormats;
  return (
    <SidePanel title={job.fileName} onClose={onClose}>
      <Facts
        of={[
          [t.common.state, <JobProgress key="state" job={job} />],
          [t.common.reason, job.error],
          [t.common.owner, job.owner],
          [t.tasks.title, tasks],
          [t.common.format, job.merge ? t.downloads.merged(job.merge) : format],
          [t.common.files, count(job.totalCount)],
          [t.common.size, job.sha256 && bytes(job.size)],
          ["SHA-256", job.sha256],
          [t.common.created, moment(job.createTime)],
          [t.common.finished, moment(job.finishTime)],
          [t.common.expires, moment(job.expireTime)],
        ]}
      />
    </SidePanel>
  );
}
