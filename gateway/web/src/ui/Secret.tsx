import { Alert, Button, Group, TextInput } from "@mantine/core";
import { useClipboard } from "@mantine/hooks";
import { useText } from "../i18n";

interface Props {
  label: string;
  description?: string;
  value: string;
  autoFocus?: boolean;
}

/** A token or a password, to be copied. A page served without TLS has no clipboard. */
export function Secret(props: Props) {
  const t = useText();
  const clipboard = useClipboard();
  return (
    <Alert p="xs">
      <Group gap="xs" align="end" wrap="nowrap">
        <TextInput
          flex={1}
          classNames={{ input: "mono" }}
          readOnly
          onFocus={(event) => event.target.select()}
          {...props}
        />
        {isSecureContext && (
          <Button variant="default" flex="none" onClick={() => clipboard.copy(props.value)}>
            {clipboard.copied ? t.common.copied : t.common.copy}
          </Button>
        )}
      </Group>
    </Alert>
  );
}
