import type { Extract } from "../api/types";
import { named } from "../i18n";
import type { Text } from "../i18n/en";

/** The kind of the documents that hold clips. No task can ask for it, so no list of kinds has it. */
export const CLIP_KIND = "geo-extract";

const FORMATS = { gdb: "File Geodatabase", gpkg: "GeoPackage" };

export function formatName(format: string) {
  return named(FORMATS, format);
}

export function categoryName({ category }: { category: string }, t: Text) {
  return named(t.extracts.categories, category);
}

export function divisionText({ divisionCode, divisionName }: Extract) {
  return `${divisionCode} ${divisionName}`.trim();
}
