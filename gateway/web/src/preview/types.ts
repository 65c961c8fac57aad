const VIEWS = {
  html: "page",
  htm: "page",
  csv: "csv",
  xls: "workbook",
  xlsx: "workbook",
  log: "text",
  txt: "text",
  json: "json",
  "tar.gz": "archive",
  tgz: "archive",
} as const;

export type View = (typeof VIEWS)[keyof typeof VIEWS];
export type RowsView = Exclude<View, "page" | "archive">;

/** How a file of this name is shown, if it can be. A rotated log, such as `a.log.1`, is a log. */
export function viewOf(name: string): View | undefined {
  const lower = name.toLowerCase().replace(/\.log\.\d+$/, ".log");
  return Object.entries(VIEWS).find(([extension]) => lower.endsWith(`.${extension}`))?.[1];
}
