// A document, put into words.

import type { Document, Unit } from "../api/types";
import { named } from "../i18n";
import type { Text } from "../i18n/en";

export function unitText({ site, kind, subType, device, date }: Unit, t: Text) {
  return [site, named(t.kinds, kind), subType, device, date].filter(Boolean).join(" · ");
}

export function contentText(document: Document, t: Text) {
  const { empty, partial, rowCount, fileCount, fileName, storageType } = document;
  if (empty) return t.files.empty;
  if (storageType === "STORAGE_TYPE_ROWS") return t.preview.rows(rowCount);
  return fileName || t.files.fileCount(fileCount) + (partial ? ` · ${t.states.partial}` : "");
}

/** Blank for a day's first revision while that is the current one, as it nearly always is. */
export function revisionText({ revision, current }: Document, t: Text) {
  if (current) return revision > 1 ? String(revision) : "";
  return `${revision} · ${t.revisions.notCurrent}`;
}
