import { useText } from "../i18n";

export function EnabledBadge({ disabled }: { disabled: boolean }) {
  const t = useText();
  return (
    <span className="state" data-tone={disabled ? "none" : "good"}>
      {disabled ? t.users.disabled : t.users.enabled}
    </span>
  );
}
