import { Fragment, type ReactNode } from "react";

/** Labelled values. One that is blank is left out. */
export function Facts({ of }: { of: [string, ReactNode][] }) {
  return (
    <dl className="facts">
      {of.map(
        ([label, value], index) =>
          (value || value === 0) && (
            // biome-ignore lint/suspicious/noArrayIndexKey: a sheet's headers may repeat
            <Fragment key={index}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </Fragment>
          ),
      )}
    </dl>
  );
}
