import { Group, Stack, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { ReactNode } from "react";
import { useText } from "../i18n";
import { Empty } from "./Loaded";

export function Page(props: { title: string; actions?: ReactNode; children: ReactNode }) {
  useDocumentTitle(`${props.title} · DataDownload`);
  return (
    <Stack gap="sm">
      <Group justify="space-between" gap="xs">
        <Title order={1} size="h4" className="wrap" lineClamp={2}>
          {props.title}
        </Title>
        <Group gap="xs">{props.actions}</Group>
      </Group>
      {props.children}
    </Stack>
  );
}

export function NotFound({ children }: { children: string }) {
  return (
    <Page title={useText().shell.notFound}>
      <Empty>{children}</Empty>
    </Page>
  );
}

export function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Stack gap="xs">
      <Title order={2} size="h6">
        {title}
      </Title>
      {children}
    </Stack>
  );
}
