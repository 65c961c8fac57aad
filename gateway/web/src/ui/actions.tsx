import { Button, type ButtonProps } from "@mantine/core";
import { modals } from "@mantine/modals";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { ApiError } from "../api/client";
import { refresh } from "../api/queries";
import { named, useText } from "../i18n";
import type { Text } from "../i18n/en";

export function errorText(error: Error, t: Text) {
  if (!(error instanceof ApiError)) return error.message;
  if (error.field === "sitesFile")
    return t.newTask.badFile(error.message.replace(/^sitesFile: /, ""));
  // A proxy's own limit comes without a reason.
  if (error.status === 429 && !error.reason) return t.common.busy;
  return error.status ? named(t.reasons, error.reason, error.message) : t.common.unreachable;
}

/** A change that reports its own failure, and reloads the screen either way. */
export function useAction<Input = void, Result = unknown>(run: (input: Input) => Promise<Result>) {
  const t = useText();
  return useMutation({
    mutationFn: run,
    onError: (error) =>
      notifications.show({ color: "red", message: errorText(error, t), autoClose: 10_000 }),
    onSettled: () => void refresh(),
  });
}

interface ActionProps extends ButtonProps {
  run: () => Promise<unknown>;
  /** A question to confirm first. */
  ask?: ReactNode;
  children: string;
}

export function ActionButton({ run, ask, children, ...look }: ActionProps) {
  const t = useText();
  const action = useAction(run);
  const confirm = () =>
    modals.openConfirmModal({
      title: children,
      classNames: { title: "dialog-title" },
      children: <div className="wrap">{ask}</div>,
      labels: { confirm: children, cancel: t.common.goBack },
      confirmProps: { color: "red" },
      overlayProps: { backgroundOpacity: 0.3 },
      // Above any drawer that the button is in.
      zIndex: 250,
      onConfirm: () => action.mutate(),
    });
  return (
    <Button
      variant="default"
      loading={action.isPending}
      onClick={ask ? confirm : () => action.mutate()}
      {...look}
    >
      {children}
    </Button>
  );
}
