import { Autocomplete, type AutocompleteProps, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useText } from "../i18n";
import { listDivisions } from "./queries";

const SUGGESTIONS = 50;

interface Props extends Pick<AutocompleteProps, "description" | "error" | "required" | "flex"> {
  /** Suggest only what the user may extract from this one. */
  dataset?: string;
  value: string;
  onChange(code: string): void;
}

/** A division's code, typed or found by its name. Whether it will do is for the server to say. */
export function DivisionField({ dataset, ...input }: Props) {
  const t = useText();
  const [query] = useDebouncedValue(input.value.trim(), 150);
  const { data } = useQuery({
    queryKey: ["division-suggestions", dataset, query],
    queryFn: () => listDivisions({ query, dataset, pageSize: SUGGESTIONS }),
    placeholderData: keepPreviousData,
  });
  const names = new Map(data?.divisions.map(({ code, name }) => [code, name]));
  const name = names.get(input.value.trim());
  return (
    <Autocomplete
      label={t.extracts.division}
      data={[...names.keys()]}
      filter={({ options }) => options}
      renderOption={({ option }) => `${option.value} ${names.get(option.value) ?? ""}`}
      comboboxProps={{ shadow: "md" }}
      withScrollArea={false}
      styles={{ options: { maxHeight: 240, overflowY: "auto" } }}
      rightSection={
        name && (
          <Text size="xs" c="dimmed" w="100%" ta="right" px="xs" truncate>
            {name}
          </Text>
        )
      }
      rightSectionWidth="55%"
      rightSectionPointerEvents="none"
      {...input}
    />
  );
}
