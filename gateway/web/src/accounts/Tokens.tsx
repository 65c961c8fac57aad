import { Alert, Button, Group, NativeSelect, TextInput } from "@mantine/core";
import { useState } from "react";
import { api, reply } from "../api/client";
import { usePaged } from "../api/queries";
import { useText } from "../i18n";
import { moment } from "../i18n/format";
import { ActionButton, useAction } from "../ui/actions";
import { DataTable } from "../ui/DataTable";
import { submitting } from "../ui/forms";
import { Loaded } from "../ui/Loaded";

export function Tokens({ name }: { name: string }) {
  const t = useText();
  const [secret, setSecret] = useState("");
  const { query, pages } = usePaged(["tokens", name], (pageToken) =>
    reply(api.GET("/users/{name}/tokens", { params: { path: { name }, query: { pageToken } } })),
  );
  const create = useAction(async (body: { label: string; ttl?: string }) => {
    const call = api.POST("/users/{name}/tokens", { params: { path: { name } }, body });
    setSecret((await reply(call)).token);
  });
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
          create.mutate({ label: field("label"), ttl: field("ttl") || undefined }),
        )}
      >
        <TextInput name="label" label={t.account.label} maxLength={200} />
        <NativeSelect
          name="ttl"
          label={t.common.expires}
          data={[...lifetimes, { value: "", label: t.account.never }]}
        />
        <Button type="submit" variant="default" loading={create.isPending}>
          {t.account.createToken}
        </Button>
      </Group>
      {secret && (
        <Alert p="xs">
          <TextInput
            label={t.account.copyNow}
            classNames={{ input: "mono" }}
            value={secret}
            readOnly
            autoFocus
            onFocus={(event) => event.target.select()}
          />
        </Alert>
      )}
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
              {
                name: t.common.actions,
                header: null,
                right: true,
                pinned: true,
                cell: (token) => (
                  <ActionButton
                    size="compact-xs"
                    ask={t.account.askRevoke}
                    run={() => revoke(token.id)}
                  >
                    {t.account.revoke}
                  </ActionButton>
                ),
              },
            ]}
          />
        )}
      </Loaded>
    </>
  );
}
