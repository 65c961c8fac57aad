import { api, reply } from "../api/client";
import { isIn } from "../api/states";
import type { Task } from "../api/types";

/**
 * The paths to ask a package for, or none for the whole task. What only failed has no place in the
 * tree, so a report lists it only if a selection of everything is taken for the whole task.
 */
export async function pathsToPack(task: Task, picked: ReadonlySet<string>) {
  // By its path, a lone file comes as itself and not in a ZIP.
  const isLoneFile = task.fileCount === 1 && isIn(task, "complete");
  return !isLoneFile && (await holdsAll(task.id, "", picked)) ? [] : [...picked];
}

async function holdsAll(id: string, path: string, picked: ReadonlySet<string>): Promise<boolean> {
  let pageToken = "";
  do {
    const query = { path, pageToken, pageSize: 200 };
    const page = await reply(api.GET("/tasks/{id}/tree", { params: { path: { id }, query } }));
    for (const node of page.nodes) {
      if (picked.has(node.path)) continue;
      if (!hasPickInside(node.path, picked) || !(await holdsAll(id, node.path, picked)))
        return false;
    }
    pageToken = page.nextPageToken;
  } while (pageToken);
  return true;
}

export function hasPickInside(folder: string, picked: ReadonlySet<string>) {
  return [...picked].some((inner) => inner.startsWith(`${folder}/`));
}
