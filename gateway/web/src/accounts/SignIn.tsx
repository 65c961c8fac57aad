import { Button, PasswordInput, Stack, TextInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { Link, Navigate, useParams } from "react-router";
import { signIn } from "../api/session";
import { useText } from "../i18n";
import { Preferences } from "../shell/Preferences";
import { submitting } from "../ui/forms";
import { Loading, Problem } from "../ui/Loaded";
import { Page } from "../ui/Page";

export function SignIn() {
  const t = useText();
  const attempt = useMutation({ mutationFn: signIn });
  return (
    <Door>
      <Stack
        component="form"
        gap="sm"
        onSubmit={submitting((field) =>
          attempt.mutate({ name: field("name"), password: field("password") }),
        )}
      >
        <TextInput name="name" label={t.common.name} autoComplete="username" required autoFocus />
        <PasswordInput
          name="password"
          label={t.account.password}
          autoComplete="current-password"
          required
        />
        {attempt.error && <Problem error={attempt.error} />}
        <Button type="submit" loading={attempt.isPending}>
          {t.account.signIn}
        </Button>
      </Stack>
    </Door>
  );
}

const attempts = new Map<string, Promise<void>>();

/** A code works once, however often the page renders. */
function signInOnce(code: string) {
  const attempt = attempts.get(code) ?? signIn({ code });
  attempts.set(code, attempt);
  return attempt;
}

export function SignInByLink() {
  const t = useText();
  const { code = "" } = useParams();
  const { mutate, error, isSuccess } = useMutation({ mutationFn: signInOnce });
  useEffect(() => mutate(code), [mutate, code]);
  if (isSuccess) return <Navigate to="/tasks" replace />;
  return (
    <Door>
      {error ? <Problem error={error} /> : <Loading />}
      <Link to="/tasks" replace className="link">
        {t.account.usePassword}
      </Link>
    </Door>
  );
}

function Door({ children }: { children: ReactNode }) {
  return (
    <Stack component="main" maw={360} mx="auto" mt="15vh" p="md">
      <Page title={useText().account.welcome} actions={<Preferences />}>
        {children}
      </Page>
    </Stack>
  );
}
