import { Button, Checkbox, Group, PasswordInput, Stack, TagsInput, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, reply } from "../api/client";
import { useMe } from "../api/session";
import type { User } from "../api/types";
import { DivisionField } from "../extracts/DivisionField";
import { useHasExtracts } from "../extracts/queries";
import { useText } from "../i18n";
import { useAction } from "../ui/actions";
import { SidePanel } from "../ui/Dialog";
import { FormDialog } from "../ui/FormDialog";
import { type FormFields, lacking, submitting } from "../ui/forms";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { PasswordForm } from "./PasswordForm";
import { MIN_PASSWORD_LENGTH } from "./rules";
import { Tokens } from "./Tokens";

// The built-in user for AI agents, which has tokens only.
const AGENT = "USER_AI";

export function NewUser({ onClose }: { onClose(): void }) {
  const t = useText();
  const hasExtracts = useHasExtracts().data;
  const [division, setDivision] = useState("");
  const save = (field: FormFields) => {
    const body = {
      name: field("name").trim(),
      password: field("password"),
      admin: Boolean(field("admin")),
      division: division.trim(),
    };
    return api.POST("/users", { body });
  };
  return (
    <FormDialog
      title={t.users.add}
      action={t.users.add}
      save={save}
      onClose={onClose}
      fields={["name", "division"]}
    >
      {(refused) => (
        <>
          <TextInput
            name="name"
            label={t.common.name}
            autoComplete="off"
            required
            data-autofocus
            error={refused.name}
          />
          <PasswordInput
            name="password"
            label={t.account.password}
            description={t.users.passwordOptional(MIN_PASSWORD_LENGTH)}
            autoComplete="new-password"
            minLength={MIN_PASSWORD_LENGTH}
          />
          {hasExtracts && (
            <DivisionField
              description={t.users.divisionHelp}
              value={division}
              onChange={setDivision}
              error={refused.division}
            />
          )}
          <Checkbox name="admin" label={t.users.admin} />
        </>
      )}
    </FormDialog>
  );
}

export function UserDrawer({ name, onClose }: { name: string; onClose(): void }) {
  const t = useText();
  const query = useQuery({
    queryKey: ["user", name],
    queryFn: () => reply(api.GET("/users/{name}", { params: { path: { name } } })),
  });
  return (
    <SidePanel title={name} onClose={onClose}>
      <Loaded query={query}>
        {(user) => (
          <>
            <Rights user={user} />
            {name !== AGENT && (
              <Section title={t.account.password}>
                <PasswordForm user={user} />
              </Section>
            )}
            <Section title={t.account.tokens}>
              <Tokens name={name} />
            </Section>
          </>
        )}
      </Loaded>
    </SidePanel>
  );
}

type Change = {
  admin?: boolean;
  disabled?: boolean;
  addGrants?: string[];
  removeGrants?: string[];
  division?: string;
};

function Rights({ user: { id, name, admin, disabled, grants, division } }: { user: User }) {
  const t = useText();
  const other = useMe().id !== id;
  const hasExtracts = useHasExtracts().data;
  const [typed, setTyped] = useState(division);
  const { mutate } = useAction((body: Change) =>
    api.PATCH("/users/{name}", { params: { path: { name } }, body }),
  );
  return (
    <Stack gap="xs">
      {other && name !== AGENT && (
        <Checkbox
          label={t.users.admin}
          checked={admin}
          onChange={() => mutate({ admin: !admin })}
        />
      )}
      {other && (
        <Checkbox
          label={t.users.disabled}
          checked={disabled}
          onChange={() => mutate({ disabled: !disabled })}
        />
      )}
      <TagsInput
        label={t.users.grants}
        description={`${t.users.grantsHelp} ${hasExtracts ? t.users.datasetGrants : ""}`}
        // A device's id may hold a comma.
        splitChars={[]}
        value={grants}
        onChange={(next) =>
          mutate({
            addGrants: lacking(grants, next),
            removeGrants: lacking(next, grants),
          })
        }
      />
      {hasExtracts && (
        <Group
          component="form"
          gap="xs"
          align="end"
          wrap="nowrap"
          onSubmit={submitting(() => mutate({ division: typed.trim() }))}
        >
          <DivisionField
            flex={1}
            description={t.users.divisionHelp}
            value={typed}
            onChange={setTyped}
          />
          <Button type="submit" variant="default" flex="none" disabled={typed.trim() === division}>
            {t.users.setDivision}
          </Button>
        </Group>
      )}
    </Stack>
  );
}
