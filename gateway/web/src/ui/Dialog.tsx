// Dialogs that are open for as long as they are rendered.

import { Drawer, Modal, type ModalProps, Stack } from "@mantine/core";
import { type KeyboardEvent, useEffect, useState } from "react";

type Props = Omit<ModalProps, "opened">;

function useDialog({ onClose }: Props) {
  const [opener] = useState(document.activeElement as HTMLElement | null);
  useEffect(() => () => opener?.focus(), [opener]);
  return {
    opened: true,
    returnFocus: false,
    // The library would close every open dialog, not only the one on top.
    closeOnEscape: false,
    onKeyDown: (event: KeyboardEvent) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      onClose();
    },
    overlayProps: { backgroundOpacity: 0.3 },
    classNames: { title: "wrap dialog-title" },
  };
}

export function Dialog(props: Props) {
  return <Modal {...useDialog(props)} {...props} />;
}

export function SidePanel({ children, ...props }: Pick<Props, "title" | "onClose" | "children">) {
  return (
    <Drawer
      position="right"
      size={760}
      {...useDialog(props)}
      overlayProps={{ backgroundOpacity: 0.1 }}
      {...props}
    >
      <Stack gap="md">{children}</Stack>
    </Drawer>
  );
}
