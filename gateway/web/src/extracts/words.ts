import type { Extract } from "../api/types";
import { named } from "../i18n";
import type { Text } from "../i18n/en";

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
