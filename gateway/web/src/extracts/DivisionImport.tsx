import { Button, Checkbox, Group, NativeSelect, Stack } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { useText } from "../i18n";
import { count } from "../i18n/format";
import { useAction } from "../ui/actions";
import { Dialog } from "../ui/Dialog";
import { Facts } from "../ui/Facts";
import { FileField, useUpload } from "../ui/FileField";
import { submitting } from "../ui/forms";
import { Loaded } from "../ui/Loaded";

// GB 18030 holds GBK, in which a Chinese Excel saves.
const ENCODINGS = [
  { value: "utf-8", label: "UTF-8" },
  { value: "gb18030", label: "GBK / GB 18030" },
  { value: "big5", label: "Big5" },
  { value: "utf-16", label: "UTF-16" },
  { value: "cp1252", label: "Windows-1252" },
];

export function DivisionImport({ onClose }: { onClose(): void }) {
  const t = useText();
  const upload = useUpload();
  const [options, setOptions] = useState({ encoding: "utf-8", separator: "", replace: false });
  const send = (validateOnly: boolean) => {
    const body = { csv: upload.data, ...options, validateOnly };
    return reply(api.POST("/geo/divisions:import", { body }));
  };
  const chosen = upload.isSuccess && Boolean(upload.variables);
  const preview = useQuery({
    queryKey: ["division-import", upload.submittedAt, options],
    queryFn: () => send(true),
    enabled: chosen,
    staleTime: "static",
    gcTime: 0,
  });
  const run = useAction(async () => {
    const { addedCount, changedCount, removedCount } = await send(false);
    notifications.show({ message: t.divisions.imported(addedCount, changedCount, removedCount) });
    onClose();
  });
  return (
    <Dialog title={t.divisions.importCsv} onClose={onClose}>
      <Stack component="form" gap="sm" onSubmit={submitting(() => run.mutate())}>
        <FileField upload={upload} label={t.common.file} description={t.divisions.fileHelp} />
        <Group gap="xs" grow>
          <NativeSelect
            label={t.divisions.encoding}
            data={ENCODINGS}
            value={options.encoding}
            onChange={(event) => setOptions({ ...options, encoding: event.target.value })}
          />
          <NativeSelect
            label={t.divisions.separator}
            data={Object.entries(t.divisions.separators).map(([value, label]) => ({
              value,
              label,
            }))}
            value={options.separator}
            onChange={(event) => setOptions({ ...options, separator: event.target.value })}
          />
        </Group>
        <Checkbox
          label={t.divisions.replace}
          checked={options.replace}
          onChange={() => setOptions({ ...options, replace: !options.replace })}
        />
        {chosen && (
          <Loaded query={preview}>
            {(counts) => (
              <div role="status" className="panel padded">
                <Facts
                  of={[
                    [t.divisions.toAdd, count(counts.addedCount)],
                    [t.divisions.toChange, count(counts.changedCount)],
                    [t.divisions.toRemove, count(counts.removedCount)],
                    [t.divisions.unchanged, count(counts.unchangedCount)],
                  ]}
                />
              </div>
            )}
          </Loaded>
        )}
        <Button
          type="submit"
          ml="auto"
          color={preview.data?.removedCount ? "red" : undefined}
          disabled={!chosen || !preview.data}
          loading={run.isPending}
        >
          {t.divisions.import}
        </Button>
      </Stack>
    </Dialog>
  );
}
