import { Button, Group, NativeSelect, Stack, Text } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { api, newRequestId, reply } from "../api/client";
import { refresh } from "../api/queries";
import { useMe } from "../api/session";
import type { Dataset } from "../api/types";
import { NewJob } from "../downloads/NewJob";
import { useText } from "../i18n";
import { type FormFields, placeRefusal, submitting } from "../ui/forms";
import { Empty, Loaded, Problem } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { DivisionField } from "./DivisionField";
import { useDatasets, useStatisticsAfter } from "./queries";
import { Statistics } from "./Statistics";
import { formatName } from "./words";

const PRIORITIES = Array.from({ length: 11 }, (_, priority) => String(priority));

export function NewExtract() {
  const t = useText();
  const none = useMe().admin ? t.extracts.noDataset : t.extracts.noneGranted;
  return (
    <div className="two-columns form-page">
      <Loaded query={useDatasets()}>
        {(all) => {
          const datasets = all.filter(({ disabled }) => !disabled);
          return datasets.length ? <Form datasets={datasets} /> : <Empty>{none}</Empty>;
        }}
      </Loaded>
      <Section title={t.extracts.yours}>
        <Statistics wanted={{}} empty={t.extracts.noneYet} />
      </Section>
    </div>
  );
}

function Form({ datasets }: { datasets: Dataset[] }) {
  const t = useText();
  const me = useMe();
  const [chosen, setChosen] = useState("");
  const [code, setCode] = useState("");
  const [newest, setNewest] = useState("");
  useStatisticsAfter(newest);
  const groups = Object.entries(t.extracts.categories)
    .map(([category, group]) => ({
      group,
      items: datasets
        .filter((one) => one.category === category)
        .map(({ id, name, subtype }) => ({
          value: id,
          label: subtype ? `${name} (${subtype})` : name,
        })),
    }))
    .filter(({ items }) => items.length);
  const withId = (wanted?: string) => datasets.find(({ id }) => id === wanted);
  const dataset = withId(chosen) ?? (withId(groups[0]?.items[0]?.value) as Dataset);
  const bounded = dataset.category === "DATASET_CATEGORY_CORE_OLD" && !me.admin;
  const bound = me.division ? t.extracts.within(me.division) : t.extracts.needDivision;
  const create = useMutation({
    mutationFn: (field: FormFields) => {
      const body = {
        dataset: dataset.id,
        divisionCode: code.trim(),
        format: field("format"),
        priority: Number(field("priority")),
        requestId: newRequestId(),
      };
      return reply(api.POST("/extracts", { body }));
    },
    onSuccess: ({ id }) => setNewest(id),
    // The dataset may have been changed or withdrawn.
    onError: () => void refresh(),
  });
  const refusal = placeRefusal(create.error, "divisionCode");
  return (
    <div>
      <Stack
        component="form"
        gap="sm"
        onSubmit={submitting((field) => create.isPending || create.mutate(field))}
      >
        <Text size="xs" c="dimmed">
          {t.extracts.help}
        </Text>
        <NativeSelect
          label={t.extracts.dataset}
          data={groups}
          value={dataset.id}
          onChange={(event) => {
            setChosen(event.target.value);
            create.reset();
          }}
        />
        <DivisionField
          dataset={dataset.id}
          description={bounded ? bound : t.extracts.divisionHelp}
          required
          value={code}
          onChange={(typed) => {
            setCode(typed);
            if (create.error) create.reset();
          }}
          error={refusal.at.divisionCode}
        />
        <Group gap="xs" align="end" grow>
          <NativeSelect
            key={dataset.id}
            name="format"
            label={t.common.format}
            data={dataset.formats.map((value) => ({ value, label: formatName(value) }))}
          />
          <NativeSelect
            name="priority"
            label={t.extracts.priority}
            description={t.extracts.priorityHelp}
            data={PRIORITIES}
          />
        </Group>
        {refusal.other && <Problem error={refusal.other} />}
        {/* Not `loading`: a disabled button would lose the focus, which the dialog gives back. */}
        <Button type="submit" size="sm" mr="auto" aria-busy={create.isPending}>
          {t.extracts.create}
        </Button>
      </Stack>
      {create.data && <NewJob made={create.data} onClose={create.reset} />}
    </div>
  );
}
