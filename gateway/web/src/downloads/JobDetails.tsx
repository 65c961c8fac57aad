import type { ReactNode } from "react";
import { Link } from "react-router";
import { isIn } from "../api/states";
import type { Package } from "../api/types";
import { named, useText } from "../i18n";
import type { Text } from "../i18n/en";
import { bytes, count, moment } from "../i18n/format";
import { SidePanel } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import { JobProgress } from "../ui/Progress";
import { jobTitle } from "./words";

export function JobDetails({ job, onClose }: { job: Package; onClose(): void }) {
  const t = useText();
  return (
    <SidePanel title={job.fileName} onClose={onClose}>
      <Facts
        of={[
          [t.common.type, named(t.downloads.types, job.type)],
          [t.downloads.jobTitle, jobTitle(job, t)],
          [t.common.state, <JobProgress key="state" job={job} />],
          [t.common.reason, job.error],
          [t.common.owner, job.owner],
          ...(job.module ? exportFacts(job, t) : zipFacts(job, t)),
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

function zipFacts(job: Package, t: Text): [string, ReactNode][] {
  const tasks = job.taskIds.map((id) => (
    <div key={id}>
      <Link to={`/tasks/${id}`} className="link mono">
        {id}
      </Link>
    </div>
  ));
  const format = job.format || t.downloads.defaultFormats;
  return [
    [t.tasks.title, tasks],
    [t.common.format, job.merge ? t.downloads.merged(job.merge) : format],
    [t.common.files, count(job.totalCount)],
  ];
}

function exportFacts(job: Package, t: Text): [string, ReactNode][] {
  const filters = Object.entries(job.filters).map(([name, value]) => `${name} = ${value}`);
  return [
    [
      t.exports.filters,
      filters.length > 0 && <span className="mono wrap">{filters.sort().join("\n")}</span>,
    ],
    [t.common.format, job.format.toUpperCase()],
    [t.items.rows, isIn(job, "complete", "expired") && count(job.doneCount)],
  ];
}
