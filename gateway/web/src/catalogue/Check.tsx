import { Button, Group, Loader, Stack, Text } from "@mantine/core";
import { useInfiniteQuery } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { api, reply } from "../api/client";
import { refresh } from "../api/queries";
import type { DocumentFilter } from "../api/types";
import { useText } from "../i18n";
import { Dialog } from "../ui/Dialog";
import { Empty, Problem } from "../ui/Loaded";
import { Findings } from "./Findings";

/** The server takes a page at a time. The next is asked for while the check is `wanted`. */
function useCheck(filter: DocumentFilter) {
  const [wanted, setWanted] = useState(false);
  const { data, error, hasNextPage, isFetching, fetchNextPage } = useInfiniteQuery({
    queryKey: ["check", filter],
    queryFn: ({ pageParam: pageToken }) =>
      reply(api.POST("/documents:check", { body: { filter, pageToken } })),
    initialPageParam: "",
    getNextPageParam: (page) => page.nextPageToken || undefined,
    enabled: false,
    gcTime: 0,
  });
  const ended = Boolean(data) && !hasNextPage;
  const running = wanted && !ended && (isFetching || !error);
  useEffect(() => {
    if (running && data && !isFetching) void fetchNextPage();
  }, [running, data, isFetching, fetchNextPage]);
  const toggle = () => {
    setWanted(!running);
    if (!running) void fetchNextPage({ cancelRefetch: false });
  };
  return { pages: data?.pages ?? [], error: isFetching ? null : error, running, ended, toggle };
}

export function Check({ filter, onClose }: { filter: DocumentFilter; onClose(): void }) {
  const t = useText();
  const { pages, error, running, ended, toggle } = useCheck(filter);
  const total = (of: "checkedCount" | "skippedCount") =>
    pages.reduce((sum, page) => sum + page[of], 0);
  const findings = pages.flatMap((page) => page.findings);
  const phase = ended ? "ended" : running ? "running" : pages.length ? "stopped" : undefined;
  const close = () => {
    onClose();
    // The catalogue shows the doubts that were recorded.
    void refresh();
  };
  const labels = { running: t.files.stop, stopped: t.check.goOn, ended: t.common.close };
  return (
    <Dialog
      title={Object.keys(filter).length ? t.check.some : t.check.all}
      size="xl"
      onClose={close}
    >
      <Stack gap="sm">
        <Text>{t.check.help}</Text>
        <Group gap="xs">
          {/* One button throughout, so that it keeps the keyboard's focus. */}
          <Button variant={phase && "default"} data-autofocus onClick={ended ? close : toggle}>
            {phase ? labels[phase] : t.check.start}
          </Button>
          {running && <Loader size="xs" />}
          <Text size="xs" role="status">
            {phase &&
              `${t.check.phases[phase]} · ${t.check.progress(total("checkedCount"), findings.length)}`}
          </Text>
        </Group>
        {total("skippedCount") > 0 && (
          <Text size="xs" c="dimmed">
            {t.check.skipped(total("skippedCount"))}
          </Text>
        )}
        {error && <Problem error={error} />}
        {findings.length > 0 ? <Findings of={findings} /> : ended && <Empty>{t.check.none}</Empty>}
      </Stack>
    </Dialog>
  );
}
