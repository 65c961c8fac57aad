import type { SyntheticEvent } from "react";

/** A form's `onSubmit`, for a handler that reads the fields by name. */
export function submitting(handle: (field: (name: string) => string) => void) {
  return (event: SyntheticEvent) => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    handle((name) => String(data.get(name) ?? ""));
  };
}
