import { Alert } from "@mantine/core";
import { notifications } from "@mantine/notifications";
import { fileInfo, saveAs } from "../api/files";
import { useText } from "../i18n";
import { useAction } from "../ui/actions";
import { Doubts } from "../ui/Doubts";
import { Gaps } from "./Gaps";
import { RangeForm, type TimeRange } from "./RangeForm";
import { deviceUrl } from "./routes";

const HOUR_MS = 3_600_000;

export function RawData({ id }: { id: string }) {
  const t = useText();
  const save = useAction(async (range: TimeRange) => {
    const url = deviceUrl(id, "/raw", range);
    const { name, size, doubts } = await fileInfo(url);
    if (Number(size)) saveAs(url, name);
    else notifications.show({ message: t.devices.nothingArrived });
    return doubts;
  });
  return (
    <>
      <RangeForm
        help={t.devices.rawHelp}
        verb={t.common.download}
        action={save}
        since={new Date(Date.now() - HOUR_MS)}
      >
        {save.data && (
          <Alert color="yellow" p="xs" title={t.devices.gaps.inDownload}>
            <Doubts of={save.data} />
          </Alert>
        )}
      </RangeForm>
      <Gaps />
    </>
  );
}
