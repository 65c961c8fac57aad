import { Button, Group, NativeSelect, Stack, Text } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "react-router";
import { api, gatewayUrl, newRequestId, reply } from "../api/client";
import { saveFile } from "../api/files";
import { useKinds, whileActive } from "../api/queries";
import { isIn } from "../api/states";
import type { Package, Task } from "../api/types";
import { useText } from "../i18n";
import { bytes } from "../i18n/format";
import { ActionButton } from "../ui/actions";
import { Dialog } from "../ui/Dialog";
import { Loaded } from "../ui/Loaded";
import { JobProgress } from "../ui/Progress";
import { DownloadButton } from "./DownloadButton";

const MERGE_FORMATS = ["csv", "parquet"];
const mergeChoice = (format: string) => `merge:${format}`;

interface Props {
  tasks: Task[];
  /** Only these files and folders of the one task. */
  paths?: string[];
  children: string;
}

export function PackageButton({ tasks, paths, children }: Props) {
  const t = useText();
  const [chosen, setChosen] = useState("");
  const [made, setMade] = useState<Package>();
  const asked = tasks.flatMap((task) => task.selections.map(({ kind }) => kind));
  const kinds = useKinds().data?.filter(({ name }) => asked.includes(name)) ?? [];
  const formats = [...new Set(kinds.flatMap((kind) => kind.formats))];
  const format = formats.includes(chosen) ? chosen : "";
  const structured = kinds.some((kind) => kind.columns.length > 0);
  const merge = MERGE_FORMATS.find((name) => structured && mergeChoice(name) === chosen) ?? "";
  const tables = {
    group: t.downloads.mergedGroup,
    items: MERGE_FORMATS.map((name) => ({
      value: mergeChoice(name),
      label: t.downloads.merged(name),
    })),
  };
  const create = async () => {
    const taskIds = tasks.map(({ id }) => id);
    const body = { taskIds, paths, format, merge, requestId: newRequestId() };
    const job = await reply(api.POST("/packages", { body }));
    if (job.directUrl) await saveFile(gatewayUrl(job.directUrl));
    else setMade(job);
  };
  return (
    <Group gap={4} wrap="nowrap">
      {structured && (
        <NativeSelect
          aria-label={t.common.format}
          data={[{ value: "", label: t.downloads.defaultFormats }, ...formats, tables]}
          value={merge ? chosen : format}
          onChange={(event) => setChosen(event.target.value)}
        />
      )}
      <ActionButton variant="filled" run={create}>
        {children}
      </ActionButton>
      {made && <NewPackage made={made} onClose={() => setMade(undefined)} />}
    </Group>
  );
}

function NewPackage({ made, onClose }: { made: Package; onClose(): void }) {
  const t = useText();
  const query = useQuery({
    queryKey: ["package", made.id],
    queryFn: () => reply(api.GET("/packages/{id}", { params: { path: { id: made.id } } })),
    initialData: made,
    refetchInterval: whileActive,
  });
  return (
    <Dialog title={t.downloads.created} size="lg" onClose={onClose}>
      <Loaded query={query}>
        {(job) => (
          <Stack gap="sm">
            <span className="mono wrap">{job.fileName}</span>
            <Group gap="sm">
              <JobProgress job={job} />
              {isIn(job, "complete") && bytes(job.size)}
            </Group>
            {job.error && <Text className="wrap">{job.error}</Text>}
            <Group justify="space-between">
              <Button variant="default" component={Link} to={`/downloads?id=${job.id}`}>
                {t.downloads.goTo}
              </Button>
              {isIn(job, "complete") && <DownloadButton job={job} />}
            </Group>
          </Stack>
        )}
      </Loaded>
    </Dialog>
  );
}
