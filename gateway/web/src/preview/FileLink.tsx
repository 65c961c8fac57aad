import { UnstyledButton } from "@mantine/core";
import { File, FileArchive, FileChartLine, FileSpreadsheet, FileText } from "lucide-react";
import { useState } from "react";
import type { FileRef } from "../api/files";
import { Preview } from "./Preview";
import { SaveButton } from "./SaveButton";
import { viewOf } from "./types";

const ICONS = {
  page: FileChartLine,
  csv: FileSpreadsheet,
  workbook: FileSpreadsheet,
  text: FileText,
  json: FileText,
  archive: FileArchive,
};

/** A file's name, which opens its preview if it has one, and a button that saves it. */
export function FileLink({ file, title = file.name }: { file: FileRef; title?: string }) {
  const [opened, setOpened] = useState(false);
  const view = viewOf(file.name);
  const Icon = view ? ICONS[view] : File;
  return (
    <>
      <Icon size={15} className="icon" />
      {view ? (
        <UnstyledButton className="link wrap" onClick={() => setOpened(true)}>
          {file.name}
        </UnstyledButton>
      ) : (
        <span className="wrap">{file.name}</span>
      )}
      <SaveButton file={file} />
      {opened && <Preview file={file} title={title} onClose={() => setOpened(false)} />}
    </>
  );
}
