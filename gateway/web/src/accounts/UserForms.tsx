import { Button, Checkbox, PasswordInput, Stack, TagsInput, TextInput } from "@mantine/core";
import { useQuery } from "@tanstack/react-query";
import { api, reply } from "../api/client";
import { useMe } from "../api/session";
import type { User } from "../api/types";
import { useText } from "../i18n";
import { useAction } from "../ui/actions";
import { Dialog, SidePanel } from "../ui/Dialog";
import { submitting } from "../ui/forms";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { PasswordForm } from "./PasswordForm";
import { MIN_PASSWORD_LENGTH } from "./rules";
import { Tokens } from "./Tokens";

// The built-in user for AI agents, which has tokens only.
const AGENT = "USER_AI";

export function NewUser({ onClose }: { onClose(): void }) {
  const t = useText();
  const create = useAction((body: { name: string; password: string; admin: boolean }) =>
    api.POST("/users", { body }).then(onClose),
  );
  return (
    <Dialog title={t.users.add} onClose={onClose}>
      <Stack
        component="form"
        gap="sm"
        onSubmit={submitting((field) =>
          create.mutate({
            name: field("name").trim(),
            password: field("password"),
            admin: Boolean(field("admin")),
          }),
        )}
      >
        <TextInput name="name" label={t.common.name} autoComplete="off" required data-autofocus />
        <PasswordInput
          name="password"
          label={t.account.password}
          description={t.users.passwordOptional(MIN_PASSWORD_LENGTH)}
          autoComplete="new-password"
          minLength={MIN_PASSWORD_LENGTH}
        />
        <Checkbox name="admin" label={t.users.admin} />
        <Button type="submit" loading={create.isPending}>
          {t.users.add}
        </Button>
      </Stack>
    </Dialog>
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
};

function Rights({ user: { id, name, admin, disabled, grants } }: { user: User }) {
  const t = useText();
  const other = useMe().id !== id;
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
        description={t.users.grantsHelp}
        // A device's id may hold a comma.
        splitChars={[]}
        value={grants}
        onChange={(next) =>
          mutate({
            addGrants: next.filter((grant) => !grants.includes(grant)),
            removeGrants: grants.filter((grant) => !next.includes(grant)),
          })
        }
      />
    </Stack>
  );
}
