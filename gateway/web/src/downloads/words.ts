import type { Package } from "../api/types";
import { named } from "../i18n";
import type { Text } from "../i18n/en";

/** The server's titles are in English, or are an operator's own words. */
export function jobTitle(job: Package, t: Text) {
  const [taskId, ...others] = job.taskIds;
  if (others.length) return t.downloads.ofTasks(job.taskIds.length);
  if (taskId && job.title === `Task ${taskId}`) return t.tasks.unnamed(taskId);
  return named(t.exports.modules, job.module, job.title);
}
