import { Box } from "@mantine/core";
import { useMe } from "../api/session";
import { useText } from "../i18n";
import { Facts } from "../ui/Facts";
import { Page, Section } from "../ui/Page";
import { PasswordForm } from "./PasswordForm";
import { Tokens } from "./Tokens";

export function Account() {
  const t = useText();
  const me = useMe();
  return (
    <Page title={t.account.title}>
      <Facts
        of={[
          [t.common.name, me.name],
          [t.users.role, me.admin ? t.users.admin : t.users.user],
          [t.users.grants, me.grants.join(", ")],
          [t.extracts.division, me.division],
        ]}
      />
      <Section title={t.account.password}>
        <Box maw={360}>
          <PasswordForm user={me} />
        </Box>
      </Section>
      <Section title={t.account.tokens}>
        <Tokens name={me.name} />
      </Section>
    </Page>
  );
}
