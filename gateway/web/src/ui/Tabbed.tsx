import { Tabs } from "@mantine/core";
import type { ReactNode } from "react";
import { useSearchParams } from "react-router";

interface Tab {
  name: string;
  label: ReactNode;
  content: ReactNode;
}

interface Props {
  tabs: (Tab | false)[];
  /** The parameters of the address that belong to the page. A tab's own go when it is left. */
  keep?: string[];
}

/** The chosen tab is in the address. One that is not there, or not for this user, is the first. */
export function Tabbed({ keep = [], ...props }: Props) {
  const [search, setSearch] = useSearchParams();
  const tabs = props.tabs.filter((tab) => tab !== false);
  const chosen = (tabs.find(({ name }) => name === search.get("tab")) ?? tabs[0])?.name;
  const choose = (tab: string | null) => {
    const kept = [...search].filter(([name]) => keep.includes(name));
    if (tab && tab !== chosen) setSearch([...kept, ["tab", tab]], { replace: true });
  };
  return (
    <Tabs keepMounted={false} value={chosen} onChange={choose}>
      <Tabs.List mb="sm">
        {tabs.map(({ name, label }) => (
          <Tabs.Tab key={name} value={name} px={{ base: 8, xs: "md" }}>
            {label}
          </Tabs.Tab>
        ))}
      </Tabs.List>
      {tabs.map(({ name, content }) => (
        <Tabs.Panel key={name} value={name} className="stack">
          {content}
        </Tabs.Panel>
      ))}
    </Tabs>
  );
}
