import { Button, Menu } from "@mantine/core";
import { ChevronDown } from "lucide-react";
import { useState } from "react";
import type { Package } from "../api/types";
import { NewJob } from "../downloads/NewJob";
import { useText } from "../i18n";
import type { Text } from "../i18n/en";
import { useAction } from "../ui/actions";
import { createExport, EXPORT_FORMATS, type ListQuery } from "./requests";

interface Props {
  module: keyof Text["exports"]["modules"];
  query: ListQuery;
}

/** The last of a list's filter bar. It exports every page of what the filters let through. */
export function ExportButton({ module, query }: Props) {
  const t = useText();
  const [made, setMade] = useState<Package>();
  const create = useAction((format: string) => createExport(module, query, format).then(setMade));
  // Not `loading`: a disabled button would lose the focus, which the dialog has to give back.
  const start = (format: string) => create.isPending || create.mutate(format);
  return (
    <>
      <Button.Group ml="auto" flex="none" aria-busy={create.isPending}>
        <Button variant="default" onClick={() => start(EXPORT_FORMATS[0])}>
          {t.exports.export}
        </Button>
        <Menu position="bottom-end" withInitialFocusPlaceholder={false}>
          <Menu.Target>
            <Button variant="default" px={6} aria-label={t.exports.chooseFormat}>
              <ChevronDown size={14} />
            </Button>
          </Menu.Target>
          <Menu.Dropdown>
            {EXPORT_FORMATS.map((format) => (
              <Menu.Item key={format} onClick={() => start(format)}>
                {t.exports.as(format.toUpperCase())}
              </Menu.Item>
            ))}
          </Menu.Dropdown>
        </Menu>
      </Button.Group>
      {made && <NewJob made={made} onClose={() => setMade(undefined)} />}
    </>
  );
}
