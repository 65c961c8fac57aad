import { Button, Group, NativeSelect, PasswordInput, TextInput } from "@mantine/core";
import { useState } from "react";
import { ApiError, api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import { signIn, useMe } from "../api/session";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { ActionButton, useAction } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { submitting } from "../ui/forms";
import { Loaded } from "../ui/Loaded";
import { Secret } from "../ui/Secret";

type Wish = { label: string; ttl?: string; password: string };

export function Tokens({ name }: { name: string }) {
  const t = useText();
  const [secret, setSecret] = useState("");
  const { query, pages } = usePaged(["tokens", name], (pageToken) =>
    reply(api.GET("/users/{name}/tokens", { params: { path: { name }, query: { pageToken } } })),
  );
  const me = useMe();
  const create = useAction(async ({ password, ...body }: Wish) => {
    // Only a recent sign-in may make a token that outlasts it.
    if (password) await signIn({ name, password });
    const call = api.POST("/users/{name}/tokens", { params: { path: { name } }, body });
    setSecret((await reply(call)).token);
  });
  const [needsPassword, setNeedsPassword] = useState(false);
  const onError = (error: Error) => {
    if (error instanceof ApiError && error.reason === "SIGN_IN_AGAIN") setNeedsPassword(true);
  };
  const revoke = (id: string) =>
    api.DELETE("/users/{name}/tokens/{id}", { params: { path: { name, id } } });
  const lifetimes = [90, 30, 365].map((n) => ({
    value: `${n * 86_400}s`,
    label: t.common.days(n),
  }));
  return (
    <>
      <Group
        component="form"
        gap="xs"
        align="end"
        onSubmit={submitting((field) =>
          create.mutate(
            { label: field("label"), ttl: field("ttl") || undefined, password: field("password") },
            { onError, onSuccess: () => setNeedsPassword(false) },
          ),
        )}
      >
        <TextInput name="label" label={t.account.label} maxLength={200} />
        <NativeSelect
          name="ttl"
          label={t.common.expires}
          data={[...lifetimes, { value: "", label: t.account.never }]}
        />
        {needsPassword && me.hasPassword && (
          <PasswordInput
            name="password"
            label={t.account.password}
            autoComplete="current-password"
            w={200}
            autoFocus
            required
          />
        )}
        <Button type="submit" variant="default" loading={create.isPending}>
          {t.account.createToken}
        </Button>
      </Group>
      {secret && <Secret label={t.account.copyNow} value={secret} autoFocus />}
      <Loaded query={query}>
        {({ tokens }) => (
          <DataTable
            label={t.account.tokens}
            rows={tokens}
            rowKey={(token) => token.id}
            pages={pages}
            empty={t.account.noTokens}
            columns={[
              {
                name: t.account.label,
                cell: (token) => (token.signIn ? t.account.aSignIn : token.label),
                wraps: true,
              },
              { name: t.common.created, minor: true, cell: (token) => moment(token.createTime) },
              {
                name: t.common.expires,
                cell: (token) => moment(token.expireTime) || t.account.never,
              },
            ]}
            actions={(token) => (
              <ActionButton
                size="compact-xs"
                ask={t.account.askRevoke}
                run={() => revoke(token.id)}
              >
                {t.account.revoke}
              </ActionButton>
            )}
          />
        )}
      </Loaded>
    </>
  );
}
