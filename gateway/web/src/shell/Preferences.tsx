import { ActionIcon, Button, useComputedColorScheme, useMantineColorScheme } from "@mantine/core";
import { Moon, Sun } from "lucide-react";
import { useLanguage } from "../i18n";

export function Preferences() {
  const { text: t, toggle } = useLanguage();
  const { setColorScheme } = useMantineColorScheme();
  const dark = useComputedColorScheme() === "dark";
  return (
    <>
      <Button variant="default" px="xs" onClick={toggle}>
        {t.shell.otherLanguage}
      </Button>
      <ActionIcon
        variant="default"
        size={30}
        aria-label={dark ? t.shell.light : t.shell.dark}
        onClick={() => setColorScheme(dark ? "light" : "dark")}
      >
        {dark ? <Sun size={16} /> : <Moon size={16} />}
      </ActionIcon>
    </>
  );
}
