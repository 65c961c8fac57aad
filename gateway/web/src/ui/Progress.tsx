import { Group } from "@mantine/core";
import { isActive } from "../api/states";
import type { Package, Task } from "../api/types";
import { useText } from "../i18n";
import { count } from "../i18n/format";
import { StateBadge, type Tone } from "./StateBadge";

type Job = Task | Package;

/** The share of the work that is done, coloured by how it went. */
export function Bar({ job }: { job: Job }) {
  const shares: [Tone, number][] =
    "successCount" in job
      ? [
          ["good", job.successCount],
          ["none", job.skippedCount],
          ["mixed", job.partialCount],
          ["bad", job.failedCount],
        ]
      : [["busy", job.doneCount]];
  return (
    <div
      className="bar"
      role="progressbar"
      aria-label={useText().common.progress}
      aria-valuenow={job.doneCount}
      aria-valuemax={job.totalCount}
    >
      {shares.map(
        ([tone, part]) =>
          part > 0 && (
            <div
              key={tone}
              data-tone={tone}
              style={{ width: `${(100 * part) / job.totalCount}%` }}
            />
          ),
      )}
    </div>
  );
}

export function JobProgress({ job }: { job: Job }) {
  const t = useText();
  return (
    <Group gap="xs" wrap="nowrap">
      <StateBadge state={job.state} />
      {isActive(job) && job.totalCount > 0 && (
        <>
          <Group w={80}>
            <Bar job={job} />
          </Group>
          {count(job.doneCount)} / {count(job.totalCount)}
        </>
      )}
      {isActive(job) && !job.totalCount && job.doneCount > 0 && t.downloads.soFar(job.doneCount)}
    </Group>
  );
}
