import { Textarea, TextInput } from "@mantine/core";
import { ApiError, api } from "../api/client";
import type { Division } from "../api/types";
import { useText } from "../i18n";
import { FormDialog } from "../ui/FormDialog";
import type { FormFields } from "../ui/forms";
import { listDivisions } from "./queries";

/** Changes a stored division, or adds one. */
export function DivisionForm({ stored, onClose }: { stored?: Division; onClose(): void }) {
  const t = useText();
  const save = async (field: FormFields) => {
    const code = stored?.code ?? field("code").trim();
    // The server would replace it without a word.
    if (!stored && (await isMapped(code))) throw new ApiError(t.divisions.taken, 409, "", "code");
    const lines = field("dataCodes").split("\n");
    const dataCodes = lines.map((line) => line.trim()).filter(Boolean);
    await api.POST("/geo/divisions", {
      body: { division: { code, name: field("name"), dataCodes } },
    });
  };
  return (
    <FormDialog
      title={stored?.code ?? t.divisions.add}
      save={save}
      onClose={onClose}
      fields={["code", "name", "dataCodes"]}
    >
      {(refused) => (
        <>
          {!stored && (
            <TextInput
              name="code"
              label={t.divisions.code}
              description={t.divisions.codeHelp}
              maxLength={64}
              autoComplete="off"
              required
              data-autofocus
              error={refused.code}
            />
          )}
          <TextInput
            name="name"
            label={t.extracts.name}
            defaultValue={stored?.name}
            maxLength={100}
            autoComplete="off"
            data-autofocus
            error={refused.name}
          />
          <Textarea
            name="dataCodes"
            label={t.divisions.dataCodes}
            description={t.divisions.dataCodesHelp}
            classNames={{ input: "mono" }}
            defaultValue={stored?.dataCodes.join("\n")}
            rows={7}
            resize="vertical"
            spellCheck={false}
            required
            error={refused.dataCodes}
          />
        </>
      )}
    </FormDialog>
  );
}

async function isMapped(code: string) {
  const { divisions } = await listDivisions({ query: code, pageSize: 1000 });
  return divisions.some((division) => division.code === code);
}
