import { useMe } from "../api/session";
import { useText } from "../i18n";
import { Empty, Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { Tabbed } from "../ui/Tabbed";
import { Datasets } from "./Datasets";
import { Divisions } from "./Divisions";
import { NewExtract } from "./NewExtract";
import { useHasExtracts } from "./queries";
import { Records } from "./Records";
import { AllStatistics } from "./Statistics";

export function Extracts() {
  const t = useText();
  const { admin } = useMe();
  return (
    <Page title={t.extracts.title}>
      <Loaded query={useHasExtracts()}>
        {(isSetUp) =>
          isSetUp ? (
            <Tabbed
              tabs={[
                { name: "new", label: t.extracts.request, content: <NewExtract /> },
                { name: "records", label: t.extracts.records, content: <Records /> },
                admin && {
                  name: "statistics",
                  label: t.extracts.statistics,
                  content: <AllStatistics />,
                },
                admin && { name: "datasets", label: t.datasets.title, content: <Datasets /> },
                admin && { name: "divisions", label: t.divisions.title, content: <Divisions /> },
              ]}
            />
          ) : (
            <Empty>{t.extracts.notSetUp}</Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
