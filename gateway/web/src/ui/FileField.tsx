import { FileInput } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useRef } from "react";
import { useText } from "../i18n";

/** A chosen file, in base64. It goes as it is, since the server knows what it may look like. */
export function useUpload() {
  return useMutation({ mutationFn: async (file: File | null) => (file ? asBase64(file) : "") });
}

function asBase64(file: File) {
  return new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

interface Props {
  upload: ReturnType<typeof useUpload>;
  label: string;
  description: string;
}

export function FileField({ upload, ...words }: Props) {
  const t = useText();
  const forget = useRef<() => void>(null);
  return (
    <FileInput
      {...words}
      placeholder={t.common.chooseFile}
      accept=".txt,.csv,.tsv,text/plain"
      clearable
      clearButtonProps={{ "aria-label": t.common.removeFile }}
      resetRef={forget}
      onChange={(file) => {
        upload.mutate(file);
        // Or the browser would ignore the same file, chosen again after it was corrected.
        forget.current?.();
      }}
      error={upload.error?.message}
    />
  );
}
